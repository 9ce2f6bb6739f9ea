"""What all the turns in one mob share."""

from msgspec import Struct

from mobpack_runtime.agent.session import ReadAttachment
from mobpack_runtime.ports import Tracer
from mobpack_runtime.providers.model import Model
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.store.journal import Journal


class SessionPorts(Struct, frozen=True):
    mob_id: str
    journal: Journal
    model: Model
    blobs: BlobStore
    read_attachment: ReadAttachment
    tracer: Tracer | None

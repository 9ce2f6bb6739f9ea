"""Parameters that the methods of several subjects take."""

from typing import Annotated

from msgspec import Meta

from mobpack_runtime.limits.runs import MAX_IDENTITY_CHARS
from mobpack_runtime.rpc.table import Params

Index = Annotated[int, Meta(ge=0, le=1 << 53)]

Seconds = Annotated[float, Meta(ge=0, le=1e6)]


IdempotencyKey = Annotated[str, Meta(min_length=1, max_length=MAX_IDENTITY_CHARS)]


class GivenFile(Params, frozen=True):
    upload_id: str | None = None  # or else a name, with one of the other two
    name: str | None = None
    text: str | None = None
    data: bytes | None = None


class OfMob(Params, frozen=True):
    mob_id: str


class OfMember(OfMob, frozen=True):
    identity: str


class Fenced(OfMember, frozen=True):
    fence_token: int | None = None

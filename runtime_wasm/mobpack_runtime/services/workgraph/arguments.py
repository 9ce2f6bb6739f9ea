"""What the tools and the RPC methods take. Each field is an argument of a `WorkGraph` method."""

from mobpack_runtime.agent.typed_tools import Arguments
from mobpack_runtime.limits.services import DEFAULT_PAGE
from mobpack_runtime.services.values import PageSize
from mobpack_runtime.services.workgraph.records import Evidence, LinkKind, Outcome, Priority, Status


class Create(Arguments, frozen=True):
    title: str
    description: str = ""
    priority: Priority = "medium"
    labels: list[str] = []


class Get(Arguments, frozen=True):
    id: str


class Labelled(Arguments, frozen=True):
    labels: list[str] = []
    limit: PageSize = DEFAULT_PAGE


class Filter(Labelled, frozen=True):
    statuses: list[Status] = []
    include_terminal: bool = False


class Events(Arguments, frozen=True):
    after_seq: int = 0
    limit: PageSize = DEFAULT_PAGE


class Revise(Get, frozen=True):
    expected_revision: int


class Update(Revise, frozen=True):
    title: str | None = None
    description: str | None = None
    priority: Priority | None = None
    labels: list[str] | None = None


class ClaimItem(Revise, frozen=True):
    lease_seconds: int | None = None


class Close(Revise, frozen=True):
    status: Outcome = "completed"


class AddEvidence(Revise, frozen=True):
    evidence: Evidence


class AddLink(Arguments, frozen=True):
    kind: LinkKind
    from_id: str
    to_id: str


class OfBinding(Arguments, frozen=True):
    binding_id: str


class ReviseBinding(OfBinding, frozen=True):
    expected_revision: int


class Reassign(ReviseBinding, frozen=True):
    target: str

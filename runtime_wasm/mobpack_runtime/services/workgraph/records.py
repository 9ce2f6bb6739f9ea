"""What a WorkGraph stores. The limits on these fields are checked whenever one is written."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from mobpack_runtime.limits.runs import MAX_LABELS
from mobpack_runtime.limits.services import MAX_ITEM_EVIDENCE, MAX_ITEM_LINKS
from mobpack_runtime.services.values import Name, Text

Status = Literal["open", "in_progress", "blocked", "completed", "cancelled", "failed"]
Outcome = Literal["completed", "cancelled", "failed"]
Priority = Literal["high", "medium", "low"]
LinkKind = Literal["blocks", "parent", "related", "supersedes", "derived_from"]
Mode = Literal["pursue", "coordinate", "review", "falsify", "judge", "observe"]
BindingStatus = Literal["active", "paused", "superseded", "stopped"]


class ItemLink(Struct, frozen=True):
    kind: LinkKind
    from_id: str
    to_id: str

    @property
    def makes_wait(self) -> bool:
        """Whether `to_id` waits for `from_id`: for its blocker, or for its child."""
        return self.kind in ("blocks", "parent")


class Claim(Struct, frozen=True):
    owner: Name
    claimed_at: datetime
    lease_expires_at: datetime | None


class Evidence(Struct, frozen=True, omit_defaults=True):
    kind: Name
    id: Name
    summary: Text = ""


class Item(Struct, frozen=True, kw_only=True):
    """`links`, `waiting_on` and `attended_by` change without a new revision."""

    id: str
    title: Name
    description: Text
    status: Status = "open"
    priority: Priority
    labels: Annotated[tuple[Name, ...], Meta(max_length=MAX_LABELS)]
    claim: Claim | None = None
    revision: int = 0
    evidence_refs: Annotated[tuple[Evidence, ...], Meta(max_length=MAX_ITEM_EVIDENCE)] = ()
    links: Annotated[tuple[ItemLink, ...], Meta(max_length=MAX_ITEM_LINKS)] = ()
    waiting_on: tuple[str, ...] = ()  # the blockers and children that are not completed
    attended_by: tuple[str, ...] = ()  # the targets of its active and paused bindings

    @property
    def is_ready(self) -> bool:
        return self.status == "open" and not self.waiting_on

    @property
    def is_closed(self) -> bool:
        return self.status in ("completed", "cancelled", "failed")


class Binding(Struct, frozen=True, kw_only=True):
    binding_id: str
    work_ref: str  # an item's id
    target: Name
    mode: Mode
    status: BindingStatus = "active"
    revision: int = 0

    @property
    def holds_target(self) -> bool:
        return self.status in ("active", "paused")


class WorkGraphEvent(Struct, frozen=True, omit_defaults=True):
    seq: int
    at: datetime
    kind: str
    item_id: str
    actor: str | None = None  # None for the host, and for a lease that ran out
    binding_id: str | None = None


class Snapshot(Struct, frozen=True):
    items: list[Item]
    ready: list[str]
    attention: list[Binding]
    last_seq: int  # events after this one tell of every later change

"""What callers say to get a member, and what they are told about one."""

from collections.abc import Sequence
from typing import Any, Final, Literal

from msgspec import Struct, structs

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import MAX_IDENTITY_CHARS, MAX_LABELS, MAX_SPEC_BYTES
from mobpack_runtime.state.events import ToolAccess
from mobpack_runtime.store.journal import encode, storable
from mobpack_runtime.team.definition.types import RuntimeMode

MEMBER_STATE_ACTIVE: Final = "active"
MEMBER_STATE_RETIRING: Final = "retiring"
FLOW_PREFIX: Final = "__flow_"
IDLE_RETIRE_LABEL: Final = "implicit_delegate_idle_retire_secs"

MemberState = Literal["active", "retiring", "broken", "completed"]


class LaunchMode(Struct, frozen=True, forbid_unknown_fields=True):
    """`resume` goes on in a stored session; `fork` starts with a copy of a member's transcript."""

    mode: Literal["fresh", "resume", "fork"] = "fresh"
    session_id: str | None = None
    source: str | None = None
    last_messages: int | None = None


class MemberSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """What any caller may ask for, over any transport."""

    identity: str
    profile: str
    labels: dict[str, str] = {}
    initial_message: str | None = None  # for its first turn
    # An `autonomous_host` has a first turn at once, and its peers wake it. A `turn_driven` member
    # hears them in the next turn that the host starts.
    runtime_mode: RuntimeMode | None = None
    additional_instructions: tuple[str, ...] = ()
    context: Any = None  # for the host's hooks; no model sees it
    model: str | None = None  # overrides the profile's
    launch_mode: LaunchMode = LaunchMode()
    # A denied tool stays listed, and answers `access_denied`.
    tool_access_policy: ToolAccess | None = None
    addressable: bool | None = None  # overrides the profile's `external_addressable`
    placement: str | None = None  # a bound host's id


class SpawnSpec(MemberSpec, frozen=True):
    """Adds what only the host program may ask for. Neither is stored."""

    tools: Sequence[Tool] = ()  # they are gone after a restart
    resume_from_role: str | None = None  # the stored role of a retired member's session


class MemberSnapshot(Struct, frozen=True, gc=False):
    """A member as it stood when it was asked for."""

    identity: str
    profile: str
    state: MemberState
    wired_to: list[str]
    labels: dict[str, str]
    generation: int
    fence_token: int
    session_id: str
    runtime_mode: RuntimeMode
    kickoff: str | None
    busy: bool
    queued: int
    turns: int
    tokens_used: int
    durable: bool
    host: str | None
    error: str | None  # why it is broken

    @property
    def runtime_id(self) -> str:
        return f"{self.identity}:{self.generation}"


class Failure(Struct, frozen=True):
    identity: str
    code: str
    message: str


class ReconcileReport(Struct):
    desired: list[str]
    retained: list[MemberSnapshot] = []
    spawned: list[MemberSnapshot] = []
    retired: list[MemberSnapshot] = []
    failures: list[Failure] = []


class WorkResult(Struct, frozen=True):
    """How one message's turn ended."""

    work_ref: str
    identity: str
    status: str
    output: str
    error: str


def check_identity(identity: str) -> None:
    """Raises MobError."""
    if identity.startswith(FLOW_PREFIX):
        problem = f"must not start with {FLOW_PREFIX}, which is kept for flows"
    elif not 0 < len(identity) <= MAX_IDENTITY_CHARS:
        problem = f"must have 1 to {MAX_IDENTITY_CHARS} characters"
    elif "/" in identity or " " in identity or not identity.isprintable():
        problem = "must have no space, control character or '/'"
    else:
        return
    raise MobError(f"the identity {identity[:60]!r} {problem}", code="invalid_identity")


def check_spec(spec: MemberSpec) -> None:
    """A struct's types are checked only as it is read back. Raises InputError."""
    if isinstance(spec, SpawnSpec):
        spec = MemberSpec(*structs.astuple(spec)[: len(MemberSpec.__struct_fields__)])
    if isinstance(spec.identity, str):
        check_identity(spec.identity)
    storable(spec, MemberSpec, "a member's spec")
    if spec.context is not None:
        storable(spec.context, object, "a member's context")
    if len(spec.labels) > MAX_LABELS or len(encode(spec)) > MAX_SPEC_BYTES:
        raise MobError(
            f"a member may have {MAX_LABELS} labels and {MAX_SPEC_BYTES} bytes of text",
            code="invalid_spec",
        )

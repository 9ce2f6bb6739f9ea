"""`SessionService`: the only seam between a mob and its members."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from mobpack_runtime.agent.toolbox import Toolbox
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Message, ToolCall, Usage
from mobpack_runtime.ports import Span
from mobpack_runtime.providers.model import DeltaKind
from mobpack_runtime.team.definition.defaults import Compaction
from mobpack_runtime.team.definition.types import ProviderParams

if TYPE_CHECKING:
    from mobpack_runtime.files.calls import RunFiles

TurnStatus = Literal["completed", "failed", "canceled", "timed_out", "budget_exhausted"]


class SessionSpec(Struct, frozen=True, kw_only=True):
    """A session takes these settings each time that it is opened.

    Only a model that was chosen for the member outlasts a spec that chooses none, unless
    `resume_overrides` names the model or the provider.
    """

    session_id: str
    identity: str
    role: str
    model: str
    params: ProviderParams | None = None
    resume_overrides: Collection[str] = ()
    new: bool = False
    reviving: bool = False  # it is the member's own already, so nothing about it is in doubt
    host_tools: Collection[str] = ()  # the program's own, which a member's host must have too
    host: str | None = None  # the machine that it is placed on
    seed: Sequence[Message] = ()  # what a new session starts with
    resume_from_role: str | None = None
    model_is_chosen: bool = False  # for this member, and not taken from its profile


def check_migration(identity: str, stored: str, wanted: str, declared: str | None) -> None:
    """A declaration is inert once the roles match, so a boot can be repeated. Raises MobError."""
    if declared is None and stored != wanted:
        raise MobError(
            f"'{identity}' was stored as a '{stored}'; to resume it as a '{wanted}', the host "
            f"program must pass resume_from_role='{stored}'",
            code="MemberRoleMigrationRequired",
        )
    if stored not in (wanted, declared):
        raise MobError(
            f"'{identity}' was stored as a '{stored}', not a '{declared}'",
            code="MemberRoleMigrationRejected",
        )


class TurnRequest(Struct, kw_only=True):
    session_id: str
    turn_id: str
    inputs: Sequence[Message]
    system: str
    toolbox: Toolbox
    model: str | None  # beats the session's own
    output_schema: dict[str, Any] | None
    max_output_tokens: int | None  # unless the session's parameters say
    compaction: Compaction
    limits: Limits
    span: Span | None = None
    # Someone waits for the reply, so an empty one is asked for again. A schema implies this.
    owes_answer: bool = False
    answering_tools: Collection[str] = ()  # a successful call to one of these is an answer too
    fresh: bool = False  # the model sees nothing of the session's earlier turns
    files: Callable[[], "RunFiles"] | None = None  # made only for a tool that uses them


class TurnResult(Struct, frozen=True):
    """`reply` is the member's last word in the turn, whatever the status."""

    status: TurnStatus
    reply: Message | None = None
    error: str = ""
    code: str = ""  # the error's, if it has one


class TurnLink(Protocol):
    """A running turn's line back to its mob: messages, live output, budget and control."""

    def halted(self) -> TurnStatus | None:
        """Why the turn must end at this boundary, if it must."""

    def admit_call(self) -> TurnStatus | None:
        """Like `halted`, just before a model call, which also needs budget."""

    async def boundary(self, listening: bool) -> Sequence[Message]:
        """Catch up with the mob. If `listening`, take the messages that join this turn."""

    def tool_calls_left(self) -> int: ...

    def spend(self, usage: Usage, calls: Sequence[ToolCall]) -> None:
        """Charge a reply."""

    def calls_allowed(self) -> int:
        """How many of the last reply's tool calls the budget allows, as of the next boundary."""

    async def approval(self, key: str, call: ToolCall) -> str | None:
        """Wait for a person's decision: None to go ahead, or the reason for refusing."""

    def waiting(self, is_waiting: bool) -> None:
        """Say whether the turn does nothing but wait for people or other members."""

    def delta(self, kind: DeltaKind, text: str) -> None: ...

    def message(self, message: Message) -> None:
        """Announce a message that has entered the conversation."""


class SessionService(Protocol):
    """Every call may be repeated: a turn that has begun goes on, and an ended one is reported."""

    async def open(self, spec: SessionSpec) -> None:
        """Create or revive a session. Raises MobError if it is absent or has another role."""

    async def run_turn(self, request: TurnRequest, link: TurnLink) -> TurnResult:
        """Cancelling the call suspends the turn without ending it. Raises StoreError."""

    async def interrupt(self, session_id: str, turn_id: str) -> None:
        """End that turn at once, if it is the one under way."""

    async def history(self, session_id: str, start: int, limit: int) -> tuple[list[Message], int]:
        """A page of the whole transcript, and its length."""

    async def archive(self, session_id: str) -> None:
        """Free what the session holds. Its transcript stays."""

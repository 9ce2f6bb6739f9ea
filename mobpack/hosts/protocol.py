"""What a controller and a host say to each other.

Either side may lose, repeat or reorder a call, so each one is idempotent. A turn is named by a
number that only rises, and whatever piles up in it (inputs, spending) comes with its position.
"""

from typing import Any, Literal

from msgspec import Struct

from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.agent.toolbox import ToolPolicy
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Message, ToolCall, Usage
from mobpack_runtime.providers.model import DeltaKind, ToolSpec
from mobpack_runtime.team.definition.defaults import Compaction
from mobpack_runtime.team.definition.types import ProviderParams

VERSION = 1


class Descriptor(Struct, frozen=True):
    """All that a controller needs to bind a host. Binary fields are base64 in its file."""

    format_version: int
    host_id: str
    nats: str
    public_key: bytes
    token: bytes


class MobRef(Struct, frozen=True, array_like=True):
    name: str  # on the host; never used again, even if the mob's own id is
    digest: str | None
    version: str  # the digest, or for a mob without a pack a hash of its definition
    fence: int  # rises each time a controller opens the mob


class Session(Struct, frozen=True, omit_defaults=True):
    id: str
    identity: str
    role: str
    model: str
    params: ProviderParams | None = None
    resume_overrides: tuple[str, ...] = ()
    host_tools: tuple[str, ...] = ()
    model_is_chosen: bool = False


class Standing(Struct, frozen=True, array_like=True):
    """How things stand for a turn, as of one boundary."""

    halted: TurnStatus | None
    tool_calls_left: int
    calls_allowed: int  # of the last reply that the host has reported
    inputs: list[Message]  # those that the host has not heard


class Charge(Struct, frozen=True, array_like=True):
    """One reply of the model."""

    usage: Usage
    tools: list[str]  # the names of those that it called


class Spent(Struct, frozen=True, array_like=True):
    first: int  # how many of the turn's charges come before these
    charges: list[Charge]


class SharedTool(Struct, frozen=True, array_like=True):
    spec: ToolSpec
    read_only: bool
    approval: bool
    delegates: bool


class Call(Struct, frozen=True, tag=True, array_like=True):
    pass


# From a controller to a host.


class Hello(Call, frozen=True):
    pass


class Revoke(Call, frozen=True):
    pass


class Open(Call, frozen=True):
    mob: MobRef
    session: Session
    new: bool
    seed: list[Message]
    resume_from_role: str | None


class RunTurn(Call, frozen=True):
    mob: MobRef
    session: Session
    turn: int
    standing: Standing
    system: str
    shared_tools: list[SharedTool]
    policy: ToolPolicy
    model: str | None
    output_schema: dict[str, Any] | None
    max_output_tokens: int | None
    compaction: Compaction
    limits: Limits
    owes_answer: bool = False
    answering_tools: tuple[str, ...] = ()
    fresh: bool = False
    serves_files: bool = False  # an older controller does not
    files_of: str = ""  # the run that owns them


class Interrupt(Call, frozen=True):
    session: str
    turn: int
    status: TurnStatus


class History(Call, frozen=True):
    """It names no version and takes no fence, because any process may read."""

    mob: str
    session: str
    start: int
    limit: int


class Erase(Call, frozen=True):
    mob: str
    compact: bool = True  # False while more are to come


# From a host to a controller.


class ReadTeam(Call, frozen=True):
    """Bytes of the pack, or of the definition if there is none. Empty past the end."""

    mob: str
    offset: int


class InTurn(Call, frozen=True):
    session: str
    turn: int
    spent: Spent


class Boundary(InTurn, frozen=True):
    heard: int
    listening: bool


class UseTool(InTurn, frozen=True):
    key: str
    call: ToolCall
    permitted: list[str]


class AskApproval(InTurn, frozen=True):
    key: str
    call: ToolCall


class FileCall(InTurn, frozen=True):
    """The answer may be a `Refusal`."""


class ListFiles(FileCall, frozen=True):
    pass


class ReadFile(FileCall, frozen=True):
    """One piece of a content. Empty past the end."""

    sha256: str
    offset: int


class WriteFile(FileCall, frozen=True):
    """An empty piece is the last. The answer is the offset to go on from, or null at the end."""

    path: str
    sha256: str
    offset: int
    piece: bytes


class RecordFiles(FileCall, frozen=True):
    """The answer is false if a content has to be sent again."""

    hashes: dict[str, str | None]  # by path; None removes
    bases: dict[str, str | None]  # what the run must have at these paths


class Refusal(Struct, frozen=True, array_like=True):
    code: str
    message: str


class Live(Call, frozen=True):
    """Sent once and never answered, since losing it loses nothing that is stored."""

    session: str
    turn: int
    items: list[tuple[DeltaKind | Literal["message"], str | Message]]
    waiting: bool


class Outcome(Struct, frozen=True, array_like=True):
    status: TurnStatus
    reply: Message | None
    error: str
    spent: Spent


AnyCall = (
    Hello | Revoke | Open | RunTurn | Interrupt | History | Erase
    | ReadTeam | Boundary | UseTool | AskApproval | Live
    | ListFiles | ReadFile | WriteFile | RecordFiles
)  # fmt: skip


def unnumbered(message: Message, *, native: bool = False) -> Message:
    """A message's number means something only in the journal that gave it."""
    return Message(message.role, message.blocks, message.native if native else None)

"""The one interface between a member and any model."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from mobpack_runtime.messages import Message, Usage
from mobpack_runtime.team.definition.types import ProviderParams

# `restart` withdraws the deltas so far. Its text, if any, says why the call waits to try again.
DeltaKind = Literal["text", "reasoning", "restart"]
OnDelta = Callable[[DeltaKind, str], None]

StopReason = Literal["end_turn", "tool_use", "max_tokens", "refusal"]

UNKNOWN_PRICE = "unknown_price"  # the code of the error for a request that `needs_price`


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    input_schema: dict[str, Any]


class ModelRequest(Struct, kw_only=True):
    """`messages` is the session's own list, lent for the call: copy what you keep."""

    model: str
    system: str = ""
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    may_call_tools: bool = True
    output_schema: dict[str, Any] | None = None
    # The last reply missed `output_schema`. Some servers enforce one only if tools are off.
    repairing: bool = False
    params: ProviderParams | None = None
    needs_price: bool = False  # its cost is limited, so it must not be sent if that is unknown
    # Who asks, for scripts, recordings, traces and a page's addresses. Never sent to a provider.
    mob_id: str = ""
    member: str = ""
    role: str = ""


class ModelReply(Struct):
    """A reply that was cut off (`max_tokens`) holds no tool call."""

    message: Message
    usage: Usage
    stop_reason: StopReason


class Model(Protocol):
    def check(self, model: str, params: ProviderParams | None = None) -> None:
        """Raise InputError if `model` cannot be called with `params`, or has no key."""

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """Stream one reply. Cancelling closes the stream. Raises ModelError."""

"""More tools than a server takes: the rest are described in the prompt, behind one tool."""

from contextlib import suppress

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from mobpack_runtime.messages import ToolCall
from mobpack_runtime.providers.model import ModelRequest, ToolSpec

_CALL_TOOL = ToolSpec(
    "call_listed_tool",
    "Call one of the further tools that your instructions list.",
    {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
    },
)


class _Wrapped(Struct):
    name: str
    arguments: Raw = Raw(b"{}")


def with_fewer_tools(request: ModelRequest, most: int) -> ModelRequest:
    offered = request.tools[: most - 1]
    listed = [msgspec.json.encode(tool).decode() for tool in request.tools[most - 1 :]]
    listing = "\n".join([f"Further tools, which you call with `{_CALL_TOOL.name}`:", *listed])
    system = "\n\n".join(filter(None, [request.system, listing]))
    return replace(request, system=system, tools=[*offered, _CALL_TOOL])


def unwrapped(call: ToolCall) -> ToolCall:
    """The call as the member would have made it with all its tools offered."""
    if call.name == _CALL_TOOL.name:
        with suppress(msgspec.DecodeError, RecursionError):
            inner = msgspec.json.decode(call.arguments, type=_Wrapped)
            return ToolCall(call.id, inner.name, bytes(inner.arguments).decode())
    return call

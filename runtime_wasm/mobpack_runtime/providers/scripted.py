"""A model that says what a test tells it to."""

from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import structs

from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Block, Message, Text, ToolCall, Usage
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta, StopReason
from mobpack_runtime.providers.thinking import part_thinking
from mobpack_runtime.team.definition.types import ProviderParams

ANYONE = "*"

# Text, a dict (sent as JSON), `tool_call(...)`, `reply(...)`, an exception to raise, or a
# function, plain or async, from the request to one of these.
Line = str | Mapping[str, Any] | ToolCall | ModelReply | Exception | Callable[[ModelRequest], Any]
# A list is used once, in order. A single line is used for every call.
Script = Line | Sequence[Line]


def tool_call(name: str, /, **arguments: object) -> ToolCall:
    """A call to a tool. It gets its id when it is played."""
    return ToolCall("", name, msgspec.json.encode(arguments).decode())


def reply(
    *parts: object,
    input_tokens: int = 0,
    output_tokens: int = 0,
    stop: StopReason | None = None,
    cost_usd: float | None = 0.0,
) -> ModelReply:
    """One reply of several parts: text, tool calls, and other values as JSON."""
    blocks = tuple(map(_block, parts))
    message = Message("assistant", blocks)
    stop = stop or ("tool_use" if message.tool_calls else "end_turn")
    return ModelReply(message, Usage(input_tokens, output_tokens, cost_usd=cost_usd), stop)


def _block(part: object) -> Block:
    if isinstance(part, Block):
        return part
    return Text(part if isinstance(part, str) else msgspec.json.encode(part).decode())


class ScriptedModel:
    """Answers from the member's script, else its role's, else the one for anyone.

        ScriptedModel("Done.")
        ScriptedModel(lead=[tool_call("search", query="5xx"), "Roll back."], analyst={"ok": True})
        ScriptedModel({"analyst-2": ModelError("down"), "*": lambda request: request.member})

    A dict as the only argument names members and roles; `"*"` is anyone else.
    """

    def __init__(self, script: Script | Mapping[str, Script] | None = None, /, **named: Script):
        if isinstance(script, Mapping):
            named = {**script, **named}
        elif script is not None:
            named[ANYONE] = script
        self._scripts: dict[str, Any] = {
            name: deque(lines) if isinstance(lines, list | tuple) else lines
            for name, lines in named.items()
        }
        self._used: set[str] = set()
        self._unanswered: list[str] = []
        self._calls_made = 0
        self.requests: list[ModelRequest] = []

    def requests_from(self, name: str) -> list[ModelRequest]:
        """The requests of one member or role, in order."""
        return [request for request in self.requests if name in (request.member, request.role)]

    def assert_finished(self) -> None:
        """Raises AssertionError if a line was left over, or a call found none."""
        problems = list(self._unanswered)
        for name, lines in self._scripts.items():
            if isinstance(lines, deque):
                if lines:
                    problems.append(f"{name!r} has {len(lines)} unused, starting at {lines[0]!r}")
            elif name not in self._used:
                problems.append(f"{name!r} was never asked")
        if problems:
            raise AssertionError("the script did not play out: " + "; ".join(problems))

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        """Any id will do."""

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """Raises what the script says, or ModelError if it has run out."""
        request = structs.replace(request, messages=list(request.messages))
        self.requests.append(request)
        line = self._next_line(request)
        if callable(line):
            line = line(request)
            if isinstance(line, Awaitable):
                line = await line
        if isinstance(line, BaseException):
            raise line
        answer = line if isinstance(line, ModelReply) else reply(line)
        # A new message each time, since the journal numbers the one that it stores.
        blocks = tuple(map(self._with_id, answer.message.blocks))
        message = part_thinking(Message("assistant", blocks, answer.message.native))
        if message.text:
            on_delta("text", message.text)
        return ModelReply(message, answer.usage, answer.stop_reason)

    def _next_line(self, request: ModelRequest) -> Any:
        name = next((n for n in (request.member, request.role) if n in self._scripts), ANYONE)
        self._used.add(name)
        lines = self._scripts.get(name, deque())
        if not isinstance(lines, deque):
            return lines
        if lines:
            return lines.popleft()
        asked = request.messages[-1].text[:200] if request.messages else ""
        problem = (
            f"no reply is left for {request.member!r} (role {request.role!r}), asked {asked!r}"
        )
        self._unanswered.append(problem)
        raise ModelError(f"the script has run out: {problem}", code="script_exhausted")

    def _with_id(self, block: Block) -> Block:
        if type(block) is not ToolCall or block.id:
            return block
        self._calls_made += 1
        return structs.replace(block, id=f"call_{self._calls_made}")

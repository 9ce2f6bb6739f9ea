"""Ollama's own API. Its Chat Completions endpoint cuts a long prompt, and cannot be told not to."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.limits import models as limits
from mobpack_runtime.messages import Native, Text, ToolCall, ToolResult, Usage
from mobpack_runtime.providers import chat
from mobpack_runtime.providers.codec import Call, Json, StreamDecoder, Target, keep_native, present
from mobpack_runtime.providers.endings import stop_reason
from mobpack_runtime.providers.failures import Failure, failure_from
from mobpack_runtime.providers.model import ModelRequest, OnDelta
from mobpack_runtime.providers.sse import Event, SseDecoder
from mobpack_runtime.providers.structured import may_use_tools

_OPTIONS = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_BYTES_PER_TOKEN = 3


def encode(request: ModelRequest, target: Target) -> Call:
    """It differs little from Chat Completions, so it is made from that."""
    call = chat.encode(request, target)
    given = call.body
    options = {name: given[name] for name in _OPTIONS if name in given}
    options |= present(
        num_predict=request.params and request.params.max_output_tokens,
        num_ctx=target.dialect.context_tokens,
    )
    body = present(
        model=target.model,
        messages=_history(given["messages"]),
        tools=given.get("tools") if may_use_tools(request, target) else None,
        format=given.get("response_format", {}).get("json_schema", {}).get("schema"),
        think=_think(given),
        options=options,
        stream=True,
        truncate=False,
        shift=False,
    )
    return Call(f"{target.base_url.removesuffix('/v1')}/api/chat", call.headers, body)


def larger_context(request: ModelRequest, tried: int | None) -> int | None:
    """The size to ask for next, or `tried` if no larger one would help.

    A context takes memory, so the server's own size stands until it proves too small.
    """
    blocks = [block for message in request.messages for block in message.blocks]
    texts = [block for block in blocks if isinstance(block, Text | ToolCall | ToolResult)]
    size = len(msgspec.json.encode([request.system, request.tools, texts]))
    if tried and tried >= size + limits.OLLAMA_REPLY_TOKENS:  # a token has a byte at least
        return tried
    wanted = max(size // _BYTES_PER_TOKEN + limits.OLLAMA_SPARE_TOKENS, 2 * (tried or 0))
    return min(1 << (wanted - 1).bit_length(), limits.MAX_OLLAMA_CONTEXT_TOKENS)


def _think(given: Json) -> object:
    nested = given.get("reasoning")
    effort = nested.get("effort") if isinstance(nested, dict) else given.get("reasoning_effort")
    return False if effort == "none" else effort


def _history(messages: list[Json]) -> list[Json]:
    history = []
    tool_names: dict[str, str] = {}  # by call id
    for given in messages:
        parts = given["content"]
        if isinstance(parts, str):
            parts = [{"text": parts}]
        urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
        calls = []
        for call in given.get("tool_calls", ()):
            function = call["function"]
            tool_names[call["id"]] = function["name"]
            arguments = Raw(function["arguments"])
            calls.append({"id": call["id"], "function": function | {"arguments": arguments}})
        message = present(
            role=given["role"],
            content="\n\n".join(part["text"] for part in parts if "text" in part),
            images=[url.partition(",")[2] for url in urls] or None,
            thinking=given.get("reasoning") or given.get("reasoning_content") or None,
            tool_calls=calls or None,
            tool_call_id=given.get("tool_call_id"),
            tool_name=tool_names.get(given.get("tool_call_id", "")),
        )
        history.append(message)
    return history


class _Lines(SseDecoder):
    """Reads each line as an event."""

    def __init__(self) -> None:
        super().__init__()
        super().feed(b"data: ")

    def feed(self, chunk: bytes) -> list[Event]:
        return super().feed(chunk.replace(b"\n", b"\n\ndata: "))


class _Function(Struct):
    name: str = ""
    arguments: Json | None = None


class _Call(Struct):
    function: _Function
    id: str = ""


class _Message(Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: list[_Call] | None = None


class _Line(Struct, gc=False):
    message: _Message | None = None
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


_decode_line = msgspec.json.Decoder(_Line).decode


class Decoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta, token_limit: int | None = None) -> None:
        super().__init__(on_delta, token_limit)
        self._sse = _Lines()
        self._calls: list[ToolCall] = []

    def _event(self, data: bytes) -> None:
        data = data.removeprefix(b"data: ")  # `web serve --proxy` gives its own error as an event
        line = _decode_line(data)
        if line.error:
            raise failure_from(data)
        if message := line.message:
            if message.thinking:
                self._think(message.thinking)
            if message.content:
                self._say(message.content)
            for call in message.tool_calls or ():
                arguments = msgspec.json.encode(call.function.arguments or {}).decode()
                self._calls.append(ToolCall(call.id, call.function.name, arguments))
        if line.done:
            self._end(line)

    def _end(self, line: _Line) -> None:
        is_at_limit = self._token_limit is not None and line.eval_count >= self._token_limit
        if line.done_reason == "length" and not is_at_limit:
            full = "the context window filled up during the reply"
            raise Failure(full, "context_overflow", retry=False)
        self._usage = Usage(input_tokens=line.prompt_eval_count, output_tokens=line.eval_count)
        self._stop_with(stop_reason(line.done_reason))
        self.ended = True

    def _rest(self) -> tuple[list[ToolCall], Native | None]:
        if not (self._calls and self._reasoning):
            return self._calls, None
        kept = {"message": {"reasoning": "".join(self._reasoning)}}
        return self._calls, keep_native(chat.API, kept)

"""OpenAI Responses, with nothing stored at the provider: each request holds the whole history."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from mobpack_runtime.messages import File, Image, Message, Native, Text, ToolCall, ToolResult, Usage
from mobpack_runtime.providers.codec import (
    OPENAI_EFFORTS,
    Call,
    Json,
    StreamDecoder,
    Target,
    instructions,
    keep_native,
    least_effort,
    native_items,
    object_arguments,
    parameters,
    present,
    settings,
)
from mobpack_runtime.providers.endings import stop_reason
from mobpack_runtime.providers.failures import failure_from
from mobpack_runtime.providers.model import ModelRequest, OnDelta
from mobpack_runtime.providers.structured import is_openai_model, may_use_tools, openai_format

API = "openai-responses"

_PASSED_ON = ("store", "prompt_cache_key", "prompt_cache_retention", "chat_template_kwargs")
_KNOBS = (*_PASSED_ON, "reasoning_effort", "reasoning", "verbosity")
_NEVER_REASONS = re.compile(r"(ft:|chat)?gpt-[34]|.*-chat-latest")


def encode(request: ModelRequest, target: Target) -> Call:
    params, knobs = settings(request, ("open_ai", "openai"), _KNOBS)
    effort = least_effort(target, OPENAI_EFFORTS) if params.reasoning == "off" else None
    reasoning = present(
        effort=knobs.get("reasoning_effort", effort),
        summary="auto" if params.reasoning == "emit" and target.dialect.gives_summaries else None,
    )
    text = present(verbosity=knobs.get("verbosity"))
    if schema := openai_format(request, target):
        text["format"] = {"type": "json_schema", **schema}
    body = present(
        model=target.model,
        instructions=instructions(request) or None,
        input=_history(request.messages),
        stream=True,
        store=False,
        include=None if _NEVER_REASONS.match(target.model) else ["reasoning.encrypted_content"],
        max_output_tokens=params.max_output_tokens,
        temperature=params.temperature,
        top_p=params.top_p,
        reasoning=knobs.get("reasoning", reasoning or None),
        text=text or None,
    )
    body |= {name: knobs[name] for name in _PASSED_ON if name in knobs}
    if schema and not is_openai_model(target):  # llama.cpp heeds only the Chat Completions field
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": parameters(tool),
                "strict": False,  # or the API makes every optional argument required
            }
            for tool in request.tools
        ]
        if not may_use_tools(request, target):
            body["tool_choice"] = "none"
    headers = {"authorization": f"Bearer {target.api_key}"} if target.api_key else {}
    return Call(f"{target.base_url}/responses", headers, body)


def _history(messages: Sequence[Message]) -> list[Any]:
    items: list[Any] = []
    for message in messages:
        if kept := native_items(message, API):
            items += kept
            continue
        content: list[Json] = []
        for block in message.blocks:
            if type(block) is Text:
                if message.role == "user":
                    content.append({"type": "input_text", "text": block.text})
                else:
                    items.append({"type": "message", "role": "assistant", "content": block.text})
            elif type(block) is ToolCall:
                items.append(
                    {
                        "type": "function_call",
                        "call_id": block.id,
                        "name": block.name,
                        "arguments": object_arguments(block),
                    }
                )
            elif type(block) is ToolResult:
                output = {"call_id": block.call_id, "output": block.content}
                items.append({"type": "function_call_output", **output})
            elif type(block) is Image:
                url = f"data:{block.media_type};base64,{block.data}"
                content.append({"type": "input_image", "image_url": url, "detail": "auto"})
            elif type(block) is File:
                url = f"data:{block.media_type};base64,{block.data}"
                content.append({"type": "input_file", "filename": block.name, "file_data": url})
        if content:
            items.append({"type": "message", "role": "user", "content": content})
    return items


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    reason: str | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Response(Struct):
    status: str | None = None
    output: list[Json] | None = None
    usage: _Usage | None = None
    incomplete_details: _Details | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: Json | None = None
    response: _Response | None = None
    error: Any = None


class _Part(Struct):
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str = ""
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    content: list[_Part] | None = None
    encrypted_content: str | None = None
    phase: str | None = None
    status: str | None = None


_decode_event = msgspec.json.Decoder(_Event).decode
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


class Decoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta, token_limit: int | None = None) -> None:
        super().__init__(on_delta, token_limit)
        self._done: list[Json] = []
        self._items: list[_Item] = []

    def _event(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.ended = True
            return
        event = _decode_event(data)
        kind = event.type
        if type(event.delta) is str and event.delta:
            if kind == "response.output_text.delta" or kind == "response.refusal.delta":
                self._say(event.delta)
            elif kind in _THOUGHTS:
                self._think(event.delta)
        elif kind == "error" or event.error:
            raise failure_from(data)
        elif kind == "response.output_item.done" and event.item:
            self._done.append(event.item)
        elif kind == "response.failed":
            reason = (event.response and event.response.error) or "the response failed"
            raise failure_from(msgspec.json.encode(reason))
        elif kind in ("response.completed", "response.incomplete") and event.response:
            self._end(event.response, complete=kind == "response.completed")

    def _end(self, response: _Response, *, complete: bool) -> None:
        self._done = self._done or response.output or []
        self._items = msgspec.convert(self._done, list[_Item])
        messages = [item for item in self._items if item.type == "message"]
        # Commentary is what a model says on its way, and no part of an answer that follows it.
        messages = [item for item in messages if item.phase == "final_answer"] or messages
        parts = [part for item in messages for part in item.content or ()]
        if text := "".join([part.text or part.refusal for part in parts]):
            if not self._text:
                self._say(text)
            self._text = [text]
        usage = response.usage or _Usage()
        of_input = usage.input_tokens_details or _Details()
        self._usage = Usage(
            input_tokens=usage.input_tokens or 0,
            output_tokens=usage.output_tokens or 0,
            cached_tokens=of_input.cached_tokens or 0,
            cache_write_tokens=of_input.cache_write_tokens or 0,
            reasoning_tokens=(usage.output_tokens_details or _Details()).reasoning_tokens or 0,
        )
        reason = (response.incomplete_details or _Details()).reason
        if any(part.refusal for part in parts):
            self._stop_with("refusal")
        for word in reason, response.status:
            self._stop_with(stop_reason(word or ""))
        # llama.cpp calls a reply complete even when the limit cut it off.
        is_at_limit = self._usage.output_tokens == self._token_limit
        if not complete or is_at_limit or any(item.status == "incomplete" for item in self._items):
            self._stop_with("max_tokens")
        self.ended = True

    def _rest(self) -> tuple[list[ToolCall], Native | None]:
        calls = []
        kept = []
        for item, fields in zip(self._items, self._done, strict=True):
            if item.type == "function_call":
                calls.append(ToolCall(item.call_id, item.name, item.arguments or "{}"))
                fields = fields | {"arguments": object_arguments(calls[-1])}
            kept.append(fields)
        thoughts = [item for item in self._items if item.type == "reasoning"]
        needed = thoughts or any(item.phase for item in self._items)
        # The API refuses reasoning that is only an id, or that nothing follows.
        usable = all(item.encrypted_content or item.content for item in thoughts)
        has_answer = calls or self._text
        native = keep_native(API, kept) if needed and usable and has_answer else None
        return calls, native

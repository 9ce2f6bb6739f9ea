"""Anthropic Messages."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.limits.models import ANTHROPIC_OUTPUT_TOKENS
from mobpack_runtime.messages import File, Image, Message, Native, Text, ToolCall, ToolResult, Usage
from mobpack_runtime.providers.codec import (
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
from mobpack_runtime.providers.failures import Failure, failure_from
from mobpack_runtime.providers.model import ModelRequest, OnDelta
from mobpack_runtime.providers.structured import closed_schema, enforced_schema, may_use_tools
from mobpack_runtime.team.definition.types import ProviderParams

API = "anthropic"

_KNOBS = (
    "thinking",
    "thinking_budget_tokens",
    "effort",
    "top_k",
    "inference_geo",
    "cache_control",
    "context",
    "compaction",  # sends nothing: the runtime compacts for every API
)
_ON = ("adaptive", "enabled")
_DROP_OUTDATED = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_CACHED = {"cache_control": {"type": "ephemeral"}}
# Claude models up to 4.5 think only within a budget; those after 4.6 refuse one.
_NEEDS_BUDGET = re.compile(r"claude-(3|[a-z]+-4(?!-([6-9]|\d\d)\b))")
_TAKES_BUDGET = re.compile(r"claude-(3|[a-z]+-4(?!-([7-9]|\d\d)\b))")
_DEFAULT_BUDGET = 4_096
_LEAST_BUDGET = 1_024
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


def encode(request: ModelRequest, target: Target) -> Call:
    params, knobs = settings(request, ("anthropic",), _KNOBS)
    thinking = _thinking(params, knobs, target)
    betas = ["context-1m-2025-08-07"] if "context" in knobs else []
    may_think = thinking is None or (isinstance(thinking, dict) and thinking.get("type") in _ON)
    if target.dialect.binds_thinking and may_think:
        # The server then drops only those blocks that a change to the conversation has outdated.
        thinking = (thinking or {"type": "adaptive"}) | _DROP_OUTDATED
        betas.append("thinking-binding-controls-2026-08-01")
    budget = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
    caching = knobs.get("cache_control")
    history = _history(request.messages)
    if history and history[-1]["role"] == "user" and caching not in ("disabled", "system_prefix"):
        history[-1]["content"][-1] |= _CACHED  # so the next call reads all of this from the cache
    geo = knobs.get("inference_geo")
    body = present(
        model=target.model,
        max_tokens=params.max_output_tokens or ANTHROPIC_OUTPUT_TOKENS + budget,
        messages=history,
        stream=True,
        thinking=thinking,
        temperature=params.temperature,
        top_p=params.top_p,
        top_k=knobs.get("top_k"),
        inference_geo=geo.get("region", geo.get("kind")) if isinstance(geo, dict) else geo,
    )
    if system := instructions(request):
        marker = {} if caching == "disabled" else _CACHED
        body["system"] = [{"type": "text", "text": system, **marker}]
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": parameters(tool)}
            for tool in request.tools
        ]
        if not may_use_tools(request, target):
            body["tool_choice"] = {"type": "none"}
    output: Json = {"effort": str(knobs["effort"]).replace("_", "")} if "effort" in knobs else {}
    if params.reasoning == "off" and target.dialect.refused_efforts == 1:  # it always thinks
        output.setdefault("effort", "low")
    if (schema := enforced_schema(request, target)) and (closed := closed_schema(schema)):
        output["format"] = {"type": "json_schema", "schema": closed}
    if output:
        body["output_config"] = output

    headers = {
        "anthropic-version": "2023-06-01",
        "anthropic-dangerous-direct-browser-access": "true",  # a page is refused without it
    }
    if target.api_key:
        headers["x-api-key"] = target.api_key
    if betas:
        headers["anthropic-beta"] = ",".join(betas)
    return Call(f"{target.base_url.removesuffix('/v1')}/v1/messages", headers, body)


def _thinking(params: ProviderParams, knobs: Json, target: Target) -> Any:
    model = target.model
    if "thinking" in knobs:
        return knobs["thinking"]
    if params.reasoning == "off":
        return least_effort(target, [{"type": "disabled"}])
    budget = knobs.get("thinking_budget_tokens", params.thinking_budget_tokens)
    if not budget and params.reasoning is None:
        return None
    if _NEEDS_BUDGET.search(model) or (
        budget and (_TAKES_BUDGET.search(model) or "claude" not in model)
    ):
        # The API takes the budget out of `max_tokens`, and refuses one that leaves nothing.
        fitting = min(_DEFAULT_BUDGET, (params.max_output_tokens or ANTHROPIC_OUTPUT_TOKENS) // 2)
        return {"type": "enabled", "budget_tokens": budget or max(fitting, _LEAST_BUDGET)}
    return {
        "type": "adaptive",
        "display": "omitted" if params.reasoning == "silent" else "summarized",
    }


def _history(messages: Sequence[Message]) -> list[Json]:
    """Roles alternate, no text is blank, and call ids are unique, whichever API made them."""
    history: list[Json] = []
    ids: dict[str, str] = {}
    for position, message in enumerate(messages):
        role = "assistant" if message.role == "assistant" else "user"
        parts: list[Any] = []
        if kept := native_items(message, API):
            parts += kept
            ids |= {call.id: call.id for call in message.tool_calls}
        for block in () if kept else message.blocks:
            if type(block) is Text:
                if block.text and not block.text.isspace():
                    parts.append({"type": "text", "text": block.text})
            elif type(block) is ToolCall:
                call_id = _NOT_IN_ID.sub("_", block.id)
                if block.id in ids:
                    call_id += f"_{position}"
                ids[block.id] = call_id
                arguments = Raw(object_arguments(block))
                parts.append(
                    {"type": "tool_use", "id": call_id, "name": block.name, "input": arguments}
                )
            elif type(block) is ToolResult:
                parts.append(
                    {
                        "type": "tool_result",
                        "tool_use_id": ids.get(block.call_id, block.call_id),
                        "content": block.content,
                        "is_error": block.is_error,
                    }
                )
            elif type(block) is Image:
                source = {"type": "base64", "media_type": block.media_type, "data": block.data}
                parts.append({"type": "image", "source": source})
            elif type(block) is File:
                source = {"type": "base64", "media_type": block.media_type, "data": block.data}
                parts.append({"type": "document", "source": source, "title": block.name})
        if not parts and message.role == "user":
            parts.append({"type": "text", "text": "(empty message)"})
        if history and history[-1]["role"] == role:
            history[-1]["content"] += parts
        elif parts:
            history.append({"role": role, "content": parts})
    return history


class _Delta(Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _OutputDetails(Struct):
    thinking_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None


class _Opening(Struct):
    usage: _Usage | None = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: _Opening | str | None = None
    usage: _Usage | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _OpenBlock(Struct):
    fields: Json
    pieces: list[str] = []  # of its text, thinking or input


class Decoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta, token_limit: int | None = None) -> None:
        super().__init__(on_delta, token_limit)
        self._blocks: dict[int, _OpenBlock] = {}
        self._counts: Json = {}

    def _event(self, data: bytes) -> None:
        event = _decode_event(data)
        if event.type == "content_block_delta" and event.delta:
            self._extend(event.index, event.delta)
        elif event.type == "error" or event.error:
            raise failure_from(data)
        elif event.type == "content_block_start" and event.content_block:
            self._blocks[event.index] = _OpenBlock(event.content_block)
            self._extend(event.index, msgspec.convert(event.content_block, _Delta))
        elif event.type == "message_start" and isinstance(event.message, _Opening):
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            if reason := event.delta and event.delta.stop_reason:
                if reason == "model_context_window_exceeded":
                    full = "the context window filled up during the reply"
                    raise Failure(full, "context_overflow", retry=False)
                if reason == "schema_enforcement_failed":  # the API says to discard such a reply
                    raise Failure("the server could not hold the reply to its schema")
                self._stop_with(stop_reason(reason))
        elif event.type == "message_stop":
            self.ended = True

    def _extend(self, index: int, delta: _Delta) -> None:
        block = self._blocks.get(index)
        if block is None:
            raise Failure("the stream adds to a block that it never opened")
        if delta.text:
            self._say(delta.text)
        elif delta.thinking:
            self._think(delta.thinking)
        if piece := delta.text or delta.thinking or delta.partial_json:
            block.pieces.append(piece)
        if delta.signature:
            block.fields["signature"] = delta.signature

    def _count(self, usage: _Usage | None) -> None:
        """Counts are running totals, and an event may give only some of them."""
        counts = self._counts
        counts |= present(**msgspec.structs.asdict(usage or _Usage()))
        cached = counts.get("cache_read_input_tokens", 0)
        written = counts.get("cache_creation_input_tokens", 0)
        details = counts.get("output_tokens_details", _OutputDetails())
        self._usage = Usage(
            input_tokens=counts.get("input_tokens", 0) + written + cached,
            output_tokens=counts.get("output_tokens", 0),
            cached_tokens=cached,
            cache_write_tokens=written,
            reasoning_tokens=details.thinking_tokens or 0,
        )

    def _rest(self) -> tuple[list[ToolCall], Native | None]:
        calls = []
        content = []
        for block in self._blocks.values():
            fields = block.fields
            whole = "".join(block.pieces)
            kind = fields.get("type")
            if kind == "tool_use":
                arguments = whole or msgspec.json.encode(fields.get("input") or {}).decode()
                call = ToolCall(str(fields.get("id", "")), str(fields.get("name", "")), arguments)
                calls.append(call)
                content.append(fields | {"input": Raw(object_arguments(call))})
            elif kind == "thinking" or (kind == "text" and whole.strip()):
                content.append(fields | {kind: whole})
            elif kind != "text":
                content.append(fields)
        thought = any("thinking" in str(part.get("type")) for part in content)
        # A message of nothing but thinking would be refused.
        answered = calls or self._text
        return calls, keep_native(API, content) if thought and answered else None

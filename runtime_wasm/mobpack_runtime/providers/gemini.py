"""Gemini's streamGenerateContent."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.messages import File, Image, Message, Native, Text, ToolCall, ToolResult, Usage
from mobpack_runtime.providers.codec import (
    OWN_ID_PREFIX,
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
from mobpack_runtime.providers.structured import enforced_schema, may_use_tools
from mobpack_runtime.team.definition.types import ProviderParams

API = "gemini"

_KNOBS = (
    "thinking",
    "thinking_budget",
    "thinking_level",
    "top_k",
    "top_p",
    "cached_content_name",
    "candidate_count",  # sends nothing: a member has use for one reply
)
# Gemini 3 wants a signature on each turn's first call. This stands in where another model made it.
_NO_SIGNATURE = "skip_thought_signature_validator"
_LEAST_BUDGET = 128  # of a model that always thinks
_BEFORE_3 = re.compile(r"gemini-[12]\b")


def encode(request: ModelRequest, target: Target) -> Call:
    params, knobs = settings(request, ("gemini",), _KNOBS)
    model = target.model.removeprefix("models/")
    is_old = _BEFORE_3.match(model) is not None
    config = present(
        maxOutputTokens=params.max_output_tokens,
        temperature=params.temperature,
        topP=knobs.get("top_p", params.top_p),
        topK=knobs.get("top_k"),
        thinkingConfig=_thinking(params, knobs, target, is_old) or None,
    )
    schema = enforced_schema(request, target)
    if schema:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
    system = instructions(request)
    body = present(
        contents=_history(request.messages, signed=not is_old),
        systemInstruction={"parts": [{"text": system}]} if system else None,
        generationConfig=config or None,
        cachedContent=knobs.get("cached_content_name"),
    )
    if request.tools and not (schema and is_old):
        declarations = [
            {"name": t.name, "description": t.description, "parametersJsonSchema": parameters(t)}
            for t in request.tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
        if not may_use_tools(request, target):
            body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
    # The name comes from the pack, and must not steer the key to another path.
    path = f"v1beta/models/{quote(model, safe='')}:streamGenerateContent?alt=sse"
    headers = {"x-goog-api-key": target.api_key} if target.api_key else {}
    return Call(f"{target.base_url.removesuffix('/v1beta')}/{path}", headers, body)


def _thinking(params: ProviderParams, knobs: Json, target: Target, is_old: bool) -> Json:
    given = knobs | knobs["thinking"] if isinstance(knobs.get("thinking"), dict) else knobs
    level = given.get("thinking_level")
    budget = given.get("thinking_budget", params.thinking_budget_tokens)
    if params.reasoning == "off":
        level = None if is_old else least_effort(target, ("minimal", "low"))
        budget = least_effort(target, (0, _LEAST_BUDGET)) if is_old else None
    return present(
        includeThoughts=given.get("include_thoughts", params.reasoning == "emit" or None),
        thinkingLevel=level and str(level).upper(),
        thinkingBudget=None if level else budget,  # the API refuses both at once
    )


def _history(messages: Sequence[Message], *, signed: bool) -> list[Json]:
    history: list[Json] = []
    calls: list[ToolCall] = []
    for role, run in groupby(messages, attrgetter("role")):
        parts: list[Any] = []
        if role == "tool":
            parts = _results(run, calls)
        else:
            for message in run:
                parts += native_items(message, API) or _parts(message, signed)
                calls = message.tool_calls
        if not parts:
            continue
        speaker = "model" if role == "assistant" else "user"
        # A turn of results holds nothing else.
        if history and history[-1]["role"] == speaker and not _is_results(history[-1]):
            history[-1]["parts"] += parts
        else:
            history.append({"role": speaker, "parts": parts})
    return history


def _is_results(content: Json) -> bool:
    return content["role"] == "user" and "functionResponse" in content["parts"][0]


def _parts(message: Message, signed: bool) -> list[Json]:
    parts: list[Json] = []
    signature = {"thoughtSignature": _NO_SIGNATURE} if signed else {}
    for block in message.blocks:
        if type(block) is Text and block.text:
            parts.append({"text": block.text})
        elif isinstance(block, Image | File):
            parts.append({"inlineData": {"mimeType": block.media_type, "data": block.data}})
        elif type(block) is ToolCall:
            call = {"name": block.name, "args": Raw(object_arguments(block)), **_id(block.id)}
            parts.append({"functionCall": call, **signature})
            signature = {}
    return parts or ([{"text": "(empty message)"}] if message.role == "user" else [])


def _results(messages: Iterable[Message], calls: list[ToolCall]) -> list[Json]:
    """In the order of their calls, which is all that pairs them where there are no ids."""
    places = {call.id: place for place, call in enumerate(calls)}
    results = [b for message in messages for b in message.blocks if type(b) is ToolResult]
    return [
        {
            "functionResponse": {
                "name": result.name,
                "response": {"error" if result.is_error else "output": result.content},
                **_id(result.call_id),
            }
        }
        for result in sorted(results, key=lambda result: places.get(result.call_id, 0))
    ]


def _id(call_id: str) -> Json:
    return {} if call_id.startswith(OWN_ID_PREFIX) else {"id": call_id}


class _FunctionCall(Struct):
    name: str = ""
    args: Json = {}
    id: str = ""


class _Part(Struct, rename="camel", gc=False):
    text: str = ""
    thought: bool = False
    thought_signature: str = ""
    function_call: _FunctionCall | None = None


class _Content(Struct, gc=False):
    parts: list[Raw] = []


class _Candidate(Struct, rename="camel", gc=False):
    content: _Content | None = None
    finish_reason: str = ""
    finish_message: str = ""


class _Usage(Struct, rename="camel", gc=False):
    prompt_token_count: int = 0
    candidates_token_count: int = 0
    cached_content_token_count: int = 0
    thoughts_token_count: int = 0


class _Feedback(Struct, rename="camel"):
    block_reason: str = ""


class _Chunk(Struct, rename="camel", gc=False):
    candidates: list[_Candidate] = []
    usage_metadata: _Usage | None = None
    prompt_feedback: _Feedback | None = None
    error: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode
_decode_part = msgspec.json.Decoder(_Part).decode


class Decoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta, token_limit: int | None = None) -> None:
        super().__init__(on_delta, token_limit)
        self._calls: list[ToolCall] = []
        self._parts: list[Raw | str] = []  # a str is plain text, which may be joined to the next
        self._signed = False

    def _event(self, data: bytes) -> None:
        chunk = _decode_chunk(data)
        if chunk.error:
            raise failure_from(data)
        if (usage := chunk.usage_metadata) and usage.prompt_token_count:
            self._usage = Usage(
                input_tokens=usage.prompt_token_count,
                output_tokens=usage.candidates_token_count + usage.thoughts_token_count,
                cached_tokens=usage.cached_content_token_count,
                reasoning_tokens=usage.thoughts_token_count,
            )
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            self._refuse(chunk.prompt_feedback.block_reason)
        if not chunk.candidates:
            return
        candidate = chunk.candidates[0]
        if candidate.content:
            for raw in candidate.content.parts:
                self._add(raw)
        if candidate.finish_reason:
            self._end(candidate.finish_reason, candidate.finish_message)

    def _end(self, reason: str, explanation: str) -> None:
        with suppress(Failure):  # the one below says more
            stop = stop_reason(reason)
            if stop == "refusal":
                self._refuse(reason)
                return
            if stop == "max_tokens" or reason == "STOP":
                self._stop_with(stop)
                return
        # Such as MALFORMED_FUNCTION_CALL, which another try often cures.
        raise Failure(f"the reply ended with {reason} {explanation}")

    def _add(self, raw: Raw) -> None:
        part = _decode_part(raw)
        if part.text and part.thought:
            self._think(part.text)
        elif part.text:
            self._say(part.text)
        if call := part.function_call:
            arguments = msgspec.json.encode(call.args).decode()
            self._calls.append(ToolCall(call.id, call.name, arguments))
        if call or part.thought_signature:
            self._signed = self._signed or bool(part.thought_signature)
            self._parts.append(raw)
        elif part.text and not part.thought:
            self._parts.append(part.text)

    def _refuse(self, reason: str) -> None:
        self.stop = "refusal"
        if not self._text:
            self._say(f"(blocked by the provider: {reason})")

    def _rest(self) -> tuple[list[ToolCall], Native | None]:
        if not self._signed:
            return self._calls, None
        parts: list[Any] = []
        for kind, run in groupby(self._parts, type):
            alike = list(run)
            parts += [{"text": "".join(map(str, alike))}] if kind is str else alike
        return self._calls, keep_native(API, parts)

"""OpenAI Chat Completions, as OpenAI, vLLM, llama.cpp, OpenRouter and others each speak it."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.messages import (
    File,
    Image,
    Message,
    Native,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from mobpack_runtime.providers.codec import (
    IS_OLLAMA,
    OPENAI_EFFORTS,
    Call,
    Json,
    StreamDecoder,
    Target,
    instructions,
    keep_native,
    least_effort,
    object_arguments,
    parameters,
    present,
    settings,
)
from mobpack_runtime.providers.endings import stop_reason
from mobpack_runtime.providers.failures import Failure, failure_from
from mobpack_runtime.providers.model import ModelRequest, OnDelta
from mobpack_runtime.providers.structured import may_use_tools, openai_format

API = "openai-chat"

_KNOBS = (
    "reasoning_effort",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "verbosity",
    "store",
    "prompt_cache_key",
    "prompt_cache_retention",
    # Extensions of compatible servers.
    "top_k",
    "reasoning",
    "thinking",
    "chat_template_kwargs",
)
_KNOWS_ONLY_MAX_TOKENS = re.compile(r"(mi|mini|magi|code|dev)stral|pixtral|deepseek", re.IGNORECASE)


class _Kept(Struct, omit_defaults=True):
    """Fields that go back on the reply's message, and on each of its calls."""

    message: dict[str, Raw] = {}
    calls: list[dict[str, Raw]] = []


_decode_kept = msgspec.json.Decoder(_Kept).decode


def encode(request: ModelRequest, target: Target) -> Call:
    params, knobs = settings(request, ("open_ai", "openai"), _KNOBS)
    effort = least_effort(target, OPENAI_EFFORTS) if params.reasoning == "off" else None
    body = present(
        model=target.model,
        messages=_history(instructions(request), request.messages),
        stream=True,
        stream_options={"include_usage": True} if target.dialect.takes_stream_options else None,
        temperature=params.temperature,
        top_p=params.top_p,
        reasoning_effort=effort,
    )
    if params.max_output_tokens:
        body[_limit_name(target)] = params.max_output_tokens
    body |= {name: knobs[name] for name in _KNOBS if name in knobs}
    if any("reasoning_content" in message for message in body["messages"]):
        from mobpack_runtime.providers.chat_reasoning import settle_reasoning

        settle_reasoning(body["messages"], request)
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": parameters(tool),
                },
            }
            for tool in request.tools
        ]
        if not may_use_tools(request, target):
            body["tool_choice"] = "none"
    if schema := openai_format(request, target):
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    headers = {"authorization": f"Bearer {target.api_key}"} if target.api_key else {}
    return Call(f"{target.base_url}/chat/completions", headers, body)


def _limit_name(target: Target) -> str:
    is_old = _KNOWS_ONLY_MAX_TOKENS.search(f"{target.base_url} {target.model}") is not None
    if target.dialect.has_other_limit_name:
        is_old = not is_old
    return "max_tokens" if is_old else "max_completion_tokens"


def _history(system: str, messages: Sequence[Message]) -> list[Json]:
    """Many chat templates insist that roles alternate, so a run of user messages becomes one."""
    history: list[Json] = [{"role": "system", "content": system}] if system else []
    for role, run in groupby(messages, attrgetter("role")):
        if role == "user":
            history.append({"role": "user", "content": _user_content(run)})
        elif role == "assistant":
            history += map(_reply, run)
        else:
            history += [
                {"role": "tool", "tool_call_id": block.call_id, "content": block.content}
                for message in run
                for block in message.blocks
                if type(block) is ToolResult
            ]
    return history


def _user_content(messages: Iterable[Message]) -> str | list[Json]:
    blocks = [block for message in messages for block in message.blocks]
    texts = [block.text for block in blocks if type(block) is Text]
    if len(texts) == len(blocks):
        return "\n\n".join(texts)
    parts: list[Json] = []
    for block in blocks:
        if type(block) is Text:
            parts.append({"type": "text", "text": block.text})
        elif type(block) is Image:
            url = f"data:{block.media_type};base64,{block.data}"
            parts.append({"type": "image_url", "image_url": {"url": url}})
        elif type(block) is File:
            url = f"data:{block.media_type};base64,{block.data}"
            parts.append({"type": "file", "file": {"filename": block.name, "file_data": url}})
    return parts


def _reply(message: Message) -> Json:
    reply: Json = {"role": "assistant", "content": message.text}
    if calls := message.tool_calls:
        reply["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": object_arguments(call)},
            }
            for call in calls
        ]
    if message.native is not None and message.native.api == API:
        kept = _decode_kept(message.native.data)
        reply |= kept.message
        for call, fields in zip(reply.get("tool_calls", ()), kept.calls, strict=False):
            call |= fields
    return reply


class _Function(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _CallPiece(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None  # where Gemini's compatible endpoint puts a thought signature


class _Part(Struct):
    """Mistral's content is a list of these."""

    text: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Delta(Struct, gc=False):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None  # from the server behind OpenRouter
    error: Any = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    system_fingerprint: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class _OpenCall(Struct):
    id: str
    name: str = ""
    arguments: list[str] = []
    fields: Json = {}

    def is_whole(self) -> bool:
        if not (self.name and self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            msgspec.json.decode("".join(self.arguments))
        except msgspec.DecodeError:
            return False
        return True


class Decoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta, token_limit: int | None = None) -> None:
        super().__init__(on_delta, token_limit)
        self._calls: list[_OpenCall] = []
        self._by_index: dict[int | None, _OpenCall] = {}
        self._by_id: dict[tuple[int | None, str], _OpenCall] = {}
        self._reasoning_field = ""
        self._details: list[Any] = []
        self._refused = False

    def _event(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.ended = True
            return
        chunk = _decode_chunk(data)
        if chunk.error:
            raise failure_from(data)
        if chunk.system_fingerprint == "fp_ollama" and self.stops_at_ollama:
            raise Failure("the server is Ollama", IS_OLLAMA)
        if chunk.choices:
            choice = chunk.choices[0]
            if delta := choice.delta:
                if thought := delta.reasoning_content or delta.reasoning:
                    field = "reasoning_content" if delta.reasoning_content else "reasoning"
                    self._reasoning_field = field
                    self._think(thought)
                if isinstance(delta.content, list):
                    self._add_parts(delta.content)
                elif delta.content:
                    self._say(delta.content)
                if delta.refusal:
                    self._refused = True
                    self._say(delta.refusal)
                if delta.reasoning_details:
                    self._details += delta.reasoning_details
                if delta.tool_calls:
                    for piece in delta.tool_calls:
                        self._add_to_call(piece)
            if choice.error:
                raise failure_from(msgspec.json.encode(choice.error))
            if choice.finish_reason:
                stop = stop_reason(choice.finish_reason)
                if stop == "end_turn" and isinstance(choice.native_finish_reason, str):
                    stop = stop_reason(choice.native_finish_reason)
                self._stop_with("refusal" if self._refused else stop)
        if usage := chunk.usage:
            prompt = usage.prompt_tokens_details or _Details()
            completion = usage.completion_tokens_details or _Details()
            # xAI and Gemini count reasoning in the total, but not in the completion.
            beyond_prompt = (usage.total_tokens or 0) - (usage.prompt_tokens or 0)
            self._usage = Usage(
                input_tokens=usage.prompt_tokens or 0,
                output_tokens=max(usage.completion_tokens or 0, beyond_prompt),
                cached_tokens=prompt.cached_tokens or 0,
                cache_write_tokens=prompt.cache_write_tokens or 0,
                reasoning_tokens=completion.reasoning_tokens or 0,
            )

    def _add_parts(self, parts: list[_Part]) -> None:
        for part in parts:
            thought = part.thinking
            if isinstance(thought, list):
                thought = "".join([inner.text or "" for inner in thought])
            if thought:
                self._think(thought)
            if part.text:
                self._say(part.text)

    def _add_to_call(self, piece: _CallPiece) -> None:
        """Some servers repeat an index or send none, so a new id, or a new name, starts a call."""
        function = piece.function or _Function()
        call = self._by_index.get(piece.index)
        if piece.id and call and call.id:
            call = self._by_id.get((piece.index, piece.id))
            if call is None and not function.name:  # a few give each piece an id of its own
                call = self._by_index[piece.index]
        elif call and function.name and call.is_whole():
            call = None
        if call is None:
            call = _OpenCall("")
            self._calls.append(call)
        self._by_index[piece.index] = call
        self._by_index[None] = call  # a piece with no index continues the latest call
        if piece.id and not call.id:
            call.id = piece.id
            self._by_id[piece.index, piece.id] = call
            self._by_id[None, piece.id] = call
        if function.name and function.name != call.name:
            call.name += function.name
        if isinstance(function.arguments, dict):
            call.arguments.append(msgspec.json.encode(function.arguments).decode())
        elif function.arguments:
            call.arguments.append(function.arguments)
        if piece.extra_content:
            call.fields["extra_content"] = piece.extra_content

    def _rest(self) -> tuple[list[ToolCall], Native | None]:
        calls = [ToolCall(c.id, c.name, "".join(c.arguments).strip() or "{}") for c in self._calls]
        fields: Json = {}
        if self._details:
            from mobpack_runtime.providers.chat_reasoning import merged_details

            fields["reasoning_details"] = merged_details(self._details)
        elif self._reasoning_field == "reasoning_content" or (calls and self._reasoning_field):
            fields[self._reasoning_field] = "".join(self._reasoning)
        on_calls = [call.fields for call in self._calls]
        if not fields and not any(on_calls):
            return calls, None
        return calls, keep_native(API, {"message": fields, "calls": on_calls})

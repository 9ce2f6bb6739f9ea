"""What the codecs share. A codec is a module with `encode` and `Decoder`, and does no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.models import MAX_ERROR_BYTES, MAX_STREAM_BYTES
from mobpack_runtime.messages import Block, Message, Native, Reasoning, Text, ToolCall, Usage
from mobpack_runtime.providers.failures import Failure, failure_from
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta, StopReason, ToolSpec
from mobpack_runtime.providers.sse import Event, SseDecoder
from mobpack_runtime.team.definition.types import ProviderParams

Json = dict[str, Any]
T = TypeVar("T")

OPENAI_EFFORTS = ("none", "minimal", "low")
# Starts the id that we give to a call which came with none.
OWN_ID_PREFIX = "call_own"

# OpenAI and Anthropic refuse a tool whose schema starts with one of these.
_NOT_AT_ROOT = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"})

IS_OLLAMA = "is_ollama"  # the code of a failure that only changes the API

_NO_PARAMS = ProviderParams()
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode


class Dialect(Struct, frozen=True):
    """What a model's refusals have taught. It holds for later calls too."""

    refused_efforts: int = 0  # how many of the ways to say `reasoning = "off"`
    binds_thinking: bool = False  # to the conversation that it was made in
    wants_responses: bool = False
    gives_summaries: bool = True
    takes_stream_options: bool = True
    has_other_limit_name: bool = False
    max_tools: int | None = None
    context_tokens: int | None = None
    uses_ollama_api: bool | None = None  # None until a reply shows that the server is Ollama


class Target(Struct, frozen=True):
    provider: str
    model: str
    base_url: str  # with no final slash and no query
    api_key: str = ""
    takes_schemas: bool = True  # False once the server has refused one
    takes_old_thinking: bool = True  # False once it has refused what it signed earlier
    dialect: Dialect = Dialect()

    def __repr__(self) -> str:
        return f"Target({self.provider}/{self.model})"


class Call(Struct, frozen=True):
    url: str
    headers: dict[str, str]
    body: Json

    def __repr__(self) -> str:
        return "Call(...)"


class StreamDecoder(ABC):
    """Turns one response body into deltas and a reply. A subclass reads its API's events."""

    def __init__(self, on_delta: OnDelta, token_limit: int | None = None) -> None:
        self._on_delta = on_delta
        self._token_limit = token_limit
        self._sse = SseDecoder()
        self._size = 0
        self._stray: bytes | None = b""  # the body, until it proves to be a stream
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._usage = Usage()
        self.stop: StopReason | None = None  # set once the reply is known to be whole
        self.ended = False  # set once nothing more is to come, not even usage
        self.stops_at_ollama = False  # whose Chat Completions endpoint cuts a prompt in silence

    def feed(self, chunk: bytes) -> None:
        """Raises ModelError."""
        self._size += len(chunk)
        if self._size > MAX_STREAM_BYTES:
            too_large = f"the reply is over {MAX_STREAM_BYTES >> 20} MiB"
            raise Failure(too_large, "reply_too_large", retry=False)
        if self._stray is not None and len(self._stray) < MAX_ERROR_BYTES:
            self._stray += chunk[:MAX_ERROR_BYTES]
        self._read(self._sse.feed(chunk))

    def finish(self) -> ModelReply:
        """The reply, at the end of the body. Raises ModelError unless it is whole."""
        self._read(self._sse.close())
        if self._stray is not None:
            if not self._stray.strip():
                raise Failure("the server answered with nothing")
            if b'"error"' in self._stray:
                raise failure_from(self._stray)
            raise Failure(f"the answer is no event stream: {self._stray.decode(errors='replace')}")
        if self.stop is None:
            raise Failure("the stream stopped before the reply was finished")
        calls, native = self._rest()
        stop = self.stop
        if stop not in ("max_tokens", "refusal"):
            stop = "tool_use" if calls else "end_turn"
        elif calls:
            # A call may be cut short. Its native form goes too, or it would lack a result.
            calls = []
            native = None
        blocks: list[Block] = []
        if self._reasoning:
            blocks.append(Reasoning("".join(self._reasoning)))
        if self._text:
            blocks.append(Text("".join(self._text)))
        return ModelReply(Message("assistant", (*blocks, *calls), native), self._usage, stop)

    def _read(self, events: list[Event]) -> None:
        for is_error, data in events:
            if self.ended or not data:
                continue
            self._stray = None
            if is_error:
                raise failure_from(data)
            try:
                self._event(data)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise Failure(f"the stream is cut short or malformed: {error}") from None

    def _stop_with(self, stop: StopReason) -> None:
        """Some servers follow their real reason with a plain `stop`."""
        if self.stop in (None, "end_turn"):
            self.stop = stop

    def _say(self, text: str) -> None:
        self._text.append(text)
        self._on_delta("text", text)

    def _think(self, text: str) -> None:
        self._reasoning.append(text)
        self._on_delta("reasoning", text)

    @abstractmethod
    def _event(self, data: bytes) -> None:
        """Take in the data of one event."""

    @abstractmethod
    def _rest(self) -> tuple[list[ToolCall], Native | None]:
        """The tool calls, and whatever the API must get back."""


class Codec(Protocol):
    def encode(self, request: ModelRequest, target: Target) -> Call:
        """Raises InputError for a `provider_tag` that the API cannot take."""

    @property
    def Decoder(self) -> type[StreamDecoder]: ...


def keep_native(api: str, data: object) -> Native:
    return Native(api, Raw(msgspec.json.encode(data)))


def native_items(message: Message, api: str) -> Sequence[Raw]:
    """The parts of a reply as `api` sent them, if it did and wants them back."""
    native = message.native
    return _decode_items(native.data) if native is not None and native.api == api else ()


def object_arguments(call: ToolCall) -> str:
    """Servers refuse a history with broken arguments. The call's result says what was wrong."""
    try:
        _decode_object(call.arguments)
    except (msgspec.DecodeError, RecursionError):
        return "{}"
    return call.arguments


def parameters(tool: ToolSpec) -> Json:
    if _NOT_AT_ROOT.isdisjoint(tool.input_schema):
        return {"type": "object", "properties": {}, **tool.input_schema}
    from mobpack_runtime.providers.tool_schemas import plain_object

    return plain_object(tool.input_schema, _NOT_AT_ROOT)


def least_effort(target: Target, ways: Sequence[T]) -> T | None:
    """The first way to say `reasoning = "off"` that the model has not refused."""
    return next(iter(ways[target.dialect.refused_efforts :]), None)


def instructions(request: ModelRequest) -> str:
    """Many servers enforce a schema without showing it to the model, so it is always stated."""
    if request.output_schema is None:
        return request.system
    schema = msgspec.json.encode(request.output_schema).decode()
    rule = "Give your final answer as JSON alone"
    rule += f", fitting this JSON Schema:\n{schema}" if request.output_schema else "."
    return f"{request.system}\n\n{rule}" if request.system else rule


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def settings(
    request: ModelRequest, families: Collection[str], known: Iterable[str]
) -> tuple[ProviderParams, Json]:
    """The request's parameters, and the knobs of its `provider_tag` if that is for this API.

    A tag for another API is left out, since `--model` may replace the model that it was meant
    for. Raises InputError for a knob that would otherwise be dropped in silence.
    """
    params = request.params or _NO_PARAMS
    tag = params.provider_tag
    if not tag or tag.get("provider") not in tuple(families):
        return params, {}
    knobs = {name: value for name, value in tag.items() if value is not None and name != "provider"}
    # Meerkat's `supports_*` flags overrule its model catalogue, and there is none here.
    for name in sorted(knobs.keys() - {*known}):
        if not name.startswith("supports_"):
            raise InputError(
                f"provider_params.provider_tag.{name} is not supported for {request.model}; "
                f"remove it. Supported: {', '.join(sorted(known))}",
                code="unsupported_parameter",
            )
    return params, knobs

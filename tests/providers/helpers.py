"""Requests and streams that several test modules share."""

import asyncio
from contextlib import asynccontextmanager
from importlib import import_module
from inspect import isawaitable

import msgspec

from mobpack.platform.http import HttpClient
from mobpack_runtime.messages import Message
from mobpack_runtime.model_router import Endpoint, ModelRouter
from mobpack_runtime.ports import NetworkError
from mobpack_runtime.providers.catalog import PROVIDERS
from mobpack_runtime.providers.codec import Target
from mobpack_runtime.providers.model import ModelRequest, ToolSpec
from tests.model_server import Verbatim, chunk, sse

KEY = "sk-test-0123456789abcdef"
MODELS = {
    "openai": "gpt-5.5",
    "ollama": "qwen3:8b",
    "openai-responses": "gpt-5.5",
    "anthropic": "claude-sonnet-4-6",
    "gemini": "gemini-3.5-flash",
}
WEATHER = ToolSpec(
    "get_weather",
    "Get the weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


def ask(text="Hello", model="openai/test", **fields):
    return ModelRequest(**{"model": model, "messages": [Message.user(text)], **fields})


def ignore(kind, text):
    pass


def codec(provider):
    return import_module(PROVIDERS[provider].codec)


def encode(provider, request, model=None):
    target = Target(provider, model or MODELS[provider], "http://127.0.0.1:1", KEY)
    return codec(provider).encode(request, target)


def body_of(provider, request, model=None):
    return msgspec.json.decode(msgspec.json.encode(encode(provider, request, model).body))


def decode(provider, chunks, on_delta=ignore):
    decoder = codec(provider).Decoder(on_delta)
    for piece in chunks:
        decoder.feed(piece)
    return decoder.finish()


@asynccontextmanager
async def router_for(base_url, key=KEY, **settings):
    http = HttpClient()
    try:
        yield ModelRouter(http, dict.fromkeys(PROVIDERS, Endpoint(base_url, key, **settings)))
    finally:
        await http.close()


class FakeHttp:
    """Answers in memory, so that a test may run on virtual time.

    `answer` gives each request a `Verbatim` or raises NetworkError, and may be async.
    """

    def __init__(self, answer):
        self._answer = answer
        self.times = []  # of the requests, by the loop's clock

    @asynccontextmanager
    async def post(self, url, headers, body):
        self.times.append(asyncio.get_running_loop().time())
        answer = self._answer()
        yield _FakeResponse(await answer if isawaitable(answer) else answer)


class _FakeResponse:
    def __init__(self, answer):
        self._answer = answer
        self.status = answer.status
        self.header = answer.headers.get

    async def chunks(self):
        for piece in self._answer.chunks:
            await asyncio.sleep(self._answer.pause)
            yield piece
        if self._answer.then == "drop":
            raise NetworkError("the connection broke")
        if self._answer.then == "hang":
            await asyncio.Event().wait()


def router_over(http, **settings):
    endpoint = Endpoint("http://127.0.0.1:1/v1", KEY, **settings)
    return ModelRouter(http, dict.fromkeys(PROVIDERS, endpoint))


def router_on(chunks):
    """A router whose server answers each request with `chunks`."""
    return router_over(FakeHttp(lambda: Verbatim(chunks)))


# One reply in each API: it thinks, says SAID, and calls two tools.
THOUGHT, SAID, SIGNATURE = "Hm, zwei Städte.", "Voilà 🌍\u2028ok", "c2lnbmVkLzEr"
CALLS = [("get_weather", {"city": "Zürich"}), ("get_weather", {"city": "東京"})]
_ARGUMENTS = ['{"city":"Zürich"}', '{"city":"東京"}']


def _unescaped(events):
    return [b"data: %s\n\n" % msgspec.json.encode(event) for event in events]


def _named(events):
    return [
        b"event: %s\n%s" % (event["type"].encode(), data)
        for event, data in zip(events, _unescaped(events), strict=True)
    ]


def _chat_events():
    def piece(index, arguments, **opening):
        function = {"arguments": arguments} | ({"name": "get_weather"} if opening else {})
        return chunk(tool_calls=[{"index": index, "function": function, **opening}])

    usage = {
        "prompt_tokens": 30,
        "completion_tokens": 12,
        "total_tokens": 42,
        "prompt_tokens_details": {"cached_tokens": 20},
        "completion_tokens_details": {"reasoning_tokens": 4},
    }
    signed = {"google": {"thought_signature": SIGNATURE}}
    return [
        chunk(role="assistant", content=None, reasoning_content=THOUGHT),
        chunk(content=SAID[:3]),
        chunk(content=SAID[3:]),
        piece(0, "", id="a", type="function", extra_content=signed),
        piece(1, _ARGUMENTS[1][:5], id="b", type="function"),
        piece(0, _ARGUMENTS[0]),
        piece(1, _ARGUMENTS[1][5:]),
        chunk("tool_calls"),
        chunk() | {"choices": [], "usage": usage},
    ]


def _anthropic_events():
    def block(index, opening, *deltas):
        return [
            {"type": "content_block_start", "index": index, "content_block": opening},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    def call(index, name, arguments):
        opening = {"type": "tool_use", "id": name, "name": "get_weather", "input": {}}
        halves = "", arguments[:5], arguments[5:]
        return block(
            index, opening, *({"type": "input_json_delta", "partial_json": h} for h in halves)
        )

    usage = {
        "input_tokens": 4,
        "cache_creation_input_tokens": 6,
        "cache_read_input_tokens": 20,
        "output_tokens": 1,
    }
    opening = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    return [
        {"type": "message_start", "message": opening | {"usage": usage}},
        *block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": THOUGHT},
            {"type": "signature_delta", "signature": SIGNATURE},
        ),
        *block(1, {"type": "redacted_thinking", "data": "b3BhcXVl"}),
        *block(
            2,
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": SAID[:3]},
            {"type": "text_delta", "text": SAID[3:]},
        ),
        *call(3, "a", _ARGUMENTS[0]),
        *call(4, "b", _ARGUMENTS[1]),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 12, "output_tokens_details": {"thinking_tokens": 4}},
        },
        {"type": "message_stop"},
    ]


def _responses_events():
    summary = [{"type": "summary_text", "text": THOUGHT}]
    content = [{"type": "output_text", "text": SAID, "annotations": []}]
    message = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
    thought = {"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": SIGNATURE}
    items = [thought, message | {"content": content, "phase": "commentary"}]
    for name, arguments in zip("ab", _ARGUMENTS, strict=True):
        call = {"id": f"fc_{name}", "call_id": name, "name": "get_weather", "arguments": arguments}
        items.append({"type": "function_call", **call})
    usage = {
        "input_tokens": 30,
        "output_tokens": 12,
        "input_tokens_details": {"cached_tokens": 20},
        "output_tokens_details": {"reasoning_tokens": 4},
    }
    return [
        {"type": "response.output_item.added", "item": thought | {"encrypted_content": "part"}},
        {"type": "response.reasoning_summary_text.delta", "delta": THOUGHT},
        {"type": "response.output_text.delta", "delta": SAID[:3]},
        {"type": "response.output_text.delta", "delta": SAID[3:]},
        {"type": "response.function_call_arguments.delta", "item_id": "fc_a", "delta": '{"ci'},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"status": "completed", "usage": usage}},
    ]


def gemini_chunk(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}]}


def _gemini_events():
    first, second = ({"name": name, "args": arguments} for name, arguments in CALLS)
    usage = {
        "promptTokenCount": 30,
        "cachedContentTokenCount": 20,
        "candidatesTokenCount": 8,
        "thoughtsTokenCount": 4,
    }
    return [
        gemini_chunk({"text": THOUGHT, "thought": True}),
        gemini_chunk({"text": SAID[:3]}),
        gemini_chunk({"text": SAID[3:]}),
        gemini_chunk(
            {"functionCall": first | {"id": "a"}, "thoughtSignature": SIGNATURE},
            {"functionCall": second | {"id": "b"}},
        ),
        gemini_chunk({"text": ""}, finishReason="STOP") | {"usageMetadata": usage},
    ]


EVENTS = {
    "openai": _chat_events(),
    "anthropic": _anthropic_events(),
    "openai-responses": _responses_events(),
    "gemini": _gemini_events(),
}
STREAMS = {
    "openai": [b": keep-alive\n\n", *_unescaped(EVENTS["openai"]), *sse(b"[DONE]")],
    "anthropic": _named([{"type": "ping"}, *EVENTS["anthropic"]]),
    "openai-responses": _named([{"type": "response.unheard_of"}, *EVENTS["openai-responses"]]),
    "gemini": [data.replace(b"\n", b"\r\n") for data in _unescaped(EVENTS["gemini"])],
}
APIS = list(STREAMS)

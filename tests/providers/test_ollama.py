"""Ollama's own API, against a stand-in that answers as version 0.24 does."""

import json

import pytest
from msgspec import structs

from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import File, Image, Message, Reasoning, Text, ToolCall, Usage
from mobpack_runtime.team.definition.types import ProviderParams
from tests.model_server import Verbatim, chunk, sse
from tests.providers.helpers import SAID, STREAMS, THOUGHT, WEATHER, ask, body_of, decode
from tests.providers.test_dialects import after, talk

MODEL = "ollama/qwen3"


def lines(*messages, reason="stop"):
    end = {"done": True, "done_reason": reason, "prompt_eval_count": 30, "eval_count": 12}
    return [f"{json.dumps(line)}\n".encode() for line in [*({"message": m} for m in messages), end]]


def ollama(model_context, reply_tokens=0):
    """A word is a token."""

    def answer(body):
        context = min(body.get("options", {}).get("num_ctx", 4_096), model_context)
        tokens = len(body["messages"][-1]["content"].split())
        if tokens <= context:
            reason = "stop" if tokens + reply_tokens <= context else "length"
            return Verbatim(lines({"content": "whole"}, reason=reason))
        if body.get("truncate", True):
            return Verbatim(lines({"content": "cut"}))
        return Verbatim([b'{"error":"the input length exceeds the context length"}'], 400)

    return answer


def contexts(server):
    return [body["options"].get("num_ctx") for body in server.requests]


async def test_the_context_grows_to_fit_a_long_prompt_and_stays_so():
    short = ask(model=MODEL)
    long = ask("a " * 20_000, model=MODEL)
    reply, server = await talk(ollama(131_072), short, long, short, long)
    assert reply.message.text == "whole" and set(server.paths) == {"/api/chat"}
    assert contexts(server) == [None, None, 32_768, 32_768, 32_768]


async def test_the_context_grows_to_fit_a_long_reply():
    reply, server = await talk(ollama(131_072, reply_tokens=10_000), ask(model=MODEL))
    assert (reply.stop_reason, contexts(server)) == ("end_turn", [None, 8_192, 16_384])


async def test_what_the_model_cannot_hold_fails():
    with pytest.raises(ModelError) as caught:
        await talk(ollama(8_192), ask("a " * 20_000, model=MODEL))
    assert caught.value.code == "context_overflow"


async def test_a_reply_that_reaches_its_own_limit_is_cut_off():
    request = ask(model=MODEL, params=ProviderParams(max_output_tokens=12))
    reply, _ = await talk([Verbatim(lines({"content": "a"}, reason="length"))], request)
    assert reply.stop_reason == "max_tokens"


def test_a_stream_may_be_split_at_any_byte():
    call = {"id": "a", "function": {"index": 0, "name": "f", "arguments": {"x": 1}}}
    data = b"".join(lines({"thinking": THOUGHT}, {"content": SAID}, {"tool_calls": [call]}))
    for at in range(len(data)):
        reply = decode("ollama", [data[:at], data[at:]])
        assert reply.message.blocks == (
            Reasoning(THOUGHT),
            Text(SAID),
            ToolCall("a", "f", '{"x":1}'),
        )
    assert reply.usage == Usage(30, 12)
    assert body_of("ollama", after(reply))["messages"][1]["thinking"] == THOUGHT
    with pytest.raises(ModelError, match="out of memory"):
        decode("ollama", [b'{"error":"out of memory"}\n'])


def test_a_conversation_stored_from_chat_completions_goes_on():
    tag = {"provider": "open_ai", "seed": 1}
    params = ProviderParams(max_output_tokens=9, reasoning="off", provider_tag=tag)
    request = after(decode("openai", STREAMS["openai"]), params=params, tools=[WEATHER])
    request.messages[0] = Message("user", (Text("Hi"), Image("image/png", "AAAA")))
    body = body_of("ollama", request)
    asked, replied, result, _ = body.pop("messages")
    assert asked == {"role": "user", "content": "Hi", "images": ["AAAA"]}
    assert (replied["content"], replied["thinking"]) == (SAID, THOUGHT)
    function = {"name": "get_weather", "arguments": {"city": "Zürich"}}
    assert replied["tool_calls"][0] == {"id": "a", "function": function}
    assert (result["tool_call_id"], result["tool_name"]) == ("a", "get_weather")
    assert body.pop("tools")[0]["function"]["parameters"] == WEATHER.input_schema
    assert body == {
        "model": "qwen3:8b",
        "options": {"seed": 1, "num_predict": 9},
        "think": False,
        "stream": True,
        "truncate": False,
        "shift": False,
    }


def test_tools_are_left_out_when_none_may_be_called():
    schema = {"type": "object"}
    body = body_of("ollama", ask(tools=[WEATHER], may_call_tools=False, output_schema=schema))
    assert "tools" not in body and body["format"] == schema


THROUGH_OPENAI = "openai/qwen3"


def with_both_apis(own):
    """Its Chat Completions endpoint names its maker, and cuts whatever it is told."""

    def answer(body):
        if "truncate" in body:
            return own(body)
        events = chunk(content="cut"), chunk("stop")
        return Verbatim(sse(*(event | {"system_fingerprint": "fp_ollama"} for event in events)))

    return answer


async def test_an_ollama_behind_openai_is_recognised_and_cuts_nothing():
    long = ask("a " * 20_000, model=THROUGH_OPENAI)
    reply, server = await talk(with_both_apis(ollama(131_072)), long, long)
    assert reply.message.text == "whole"
    assert server.paths == ["/v1/chat/completions", *["/api/chat"] * 3]
    with pytest.raises(ModelError) as caught:
        await talk(with_both_apis(ollama(8_192)), long)
    assert caught.value.code == "context_overflow"


@pytest.mark.parametrize("status", [200, 403, 404])
async def test_a_gateway_without_ollama_s_own_api_is_asked_for_it_once(status):
    request = ask(model=THROUGH_OPENAI)
    gateway = with_both_apis(lambda _: Verbatim([b"<html>Not here</html>"], status))
    reply, server = await talk(gateway, request, request)
    assert reply.stop_reason == "end_turn"
    assert server.paths == ["/v1/chat/completions", "/api/chat", *["/v1/chat/completions"] * 2]


async def test_a_pdf_is_not_dropped_on_the_way_to_a_recognised_ollama():
    pdf = File(name="a.pdf", media_type="application/pdf", data="AA==")
    shown = structs.replace(ask(model=THROUGH_OPENAI), messages=[Message("user", (pdf,))])
    with pytest.raises(ModelError, match="takes no PDF"):
        await talk(with_both_apis(ollama(8_192)), ask(model=THROUGH_OPENAI), shown)

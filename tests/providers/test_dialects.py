"""What each vendor's server demands beyond its API's shape, against stand-ins that demand it."""

import json

import msgspec
import pytest

from mobpack.platform.http import HttpClient
from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Message, Reasoning, Text, ToolResult
from mobpack_runtime.model_router import Endpoint, ModelRouter
from mobpack_runtime.providers.model import ToolSpec
from mobpack_runtime.team.definition.types import ProviderParams
from tests.model_server import Answer, ModelServer, Verbatim, chunk, error, sse
from tests.providers.helpers import (
    KEY,
    SAID,
    SIGNATURE,
    STREAMS,
    WEATHER,
    ask,
    decode,
    ignore,
    router_for,
)

OFF = ProviderParams(reasoning="off")


async def talk(script, *requests):
    """The last reply, and the server."""
    with ModelServer(script) as server:
        async with router_for(server.base_url) as router:
            replies = [await router.complete(request, ignore) for request in requests]
    return replies[-1], server


def refusing(api, is_bad, complaint, status=400):
    return lambda body: error(status, complaint) if is_bad(body) else Verbatim(STREAMS[api])


def after(reply, **fields):
    """The request that follows a reply."""
    results = [ToolResult(call.id, call.name, "ok") for call in reply.message.tool_calls]
    last = Message("tool", tuple(results)) if results else Message.user("More")
    return ask(messages=[Message.user("Hi"), reply.message, last], **fields)


def streamed(*deltas):
    return Verbatim(sse(*(chunk(**delta) for delta in deltas), chunk("stop"), b"[DONE]"))


async def test_anthropic_is_asked_to_drop_thinking_that_is_bound_to_another_conversation():
    complaint = (
        "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a "
        "different conversation. Remove the block, or set "
        '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
    )
    script = refusing("anthropic", lambda body: "drop_block" not in str(body), complaint)
    request = after(decode("anthropic", STREAMS["anthropic"]), model="anthropic/claude-opus-5-5")
    reply, server = await talk(script, request, request)
    assert reply.message.text == SAID and len(server.requests) == 3
    binding = {"prefix_mismatch_behavior": "drop_block"}
    assert server.requests[2]["thinking"] == {"type": "adaptive", "block_binding": binding}
    assert server.headers[2]["anthropic-beta"] == "thinking-binding-controls-2026-08-01"


@pytest.mark.parametrize(
    ("api", "complaint"),
    [
        ("anthropic", "Invalid `signature` in `thinking` block"),
        ("anthropic", "Invalid `signature` in `thinking` block; see block_binding"),
        ("openai-responses", "The encrypted content for item rs could not be verified."),
        ("gemini", "Corrupted thought signature."),
    ],
)
async def test_thinking_that_is_refused_is_left_out_of_that_call(api, complaint):
    script = refusing(api, lambda body: SIGNATURE in str(body), complaint)
    request = after(decode(api, STREAMS[api]), model=f"{api}/m")
    reply, server = await talk(script, request)
    assert reply.message.text == SAID and "Zürich" in str(server.requests[-1])
    assert request.messages[1].native is not None


class ToLoopback(HttpClient):
    """Sends to the test's server what is meant for OpenAI."""

    def post(self, url, headers, body):
        return super().post(self.origin + url.partition(".com")[2], headers, body)


@pytest.mark.parametrize(
    ("model", "knobs", "api"),
    [
        ("gpt-6-sol", {}, "openai-responses"),
        ("gpt-6-sol", {"reasoning_effort": "high"}, "openai-responses"),
        ("gpt-6-sol", {"seed": 0}, "openai"),
        ("gpt-4o-search-preview", {}, "openai"),
    ],
)
async def test_openais_own_url_gets_responses_and_a_stored_chat_goes_on(model, knobs, api):
    params = ProviderParams(provider_tag={"provider": "open_ai", **knobs})
    request = after(decode("openai", STREAMS["openai"]), model=f"openai/{model}", params=params)
    http = ToLoopback()
    with ModelServer(Verbatim(STREAMS[api])) as server:
        http.origin = server.origin
        reply = await ModelRouter(http, {"openai": Endpoint(None, KEY)}).complete(request, ignore)
        await http.close()
    assert reply.message.text == SAID and "Zürich" in str(server.requests[0])
    assert server.paths == ["/v1/chat/completions" if api == "openai" else "/v1/responses"]


async def test_a_gateway_that_asks_for_responses_gets_them():
    complaint = "Function tools with reasoning_effort are not supported. Use /v1/responses."
    script = refusing("openai-responses", lambda body: "messages" in body, complaint)
    _, server = await talk(script, *[ask(tools=[WEATHER])] * 2)
    assert server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


@pytest.mark.parametrize(
    "complaint",
    [
        "Invalid 'tools': array too long. Expected an array with maximum length 128, but got an "
        "array with length 200 instead.",
        "The GenerateContentRequest proto is invalid:\n  * tools[0].function_declarations: "
        "[FIELD_INVALID] At most 512 function declarations can be specified.",
    ],
    ids=["openai", "gemini"],
)
async def test_tools_beyond_the_servers_limit_can_still_be_called(complaint):
    tools = [ToolSpec(f"t{n}", f"Does {n}.", WEATHER.input_schema) for n in range(200)]

    def script(body):
        if len(body["tools"]) > 128:
            return error(400, complaint)
        assert "Does 199." in body["messages"][0]["content"]
        wrapped = {"name": "t199", "arguments": {"city": "Oslo"}}
        return Answer(calls=[(body["tools"][-1]["function"]["name"], wrapped), ("t0", {})])

    reply, server = await talk(script, *[ask(tools=tools)] * 2)
    calls = [(call.name, json.loads(call.arguments)) for call in reply.message.tool_calls]
    assert calls == [("t199", {"city": "Oslo"}), ("t0", {})] and len(server.requests) == 3


@pytest.mark.parametrize("api", STREAMS)
@pytest.mark.parametrize(
    ("keyword", "required"), [("anyOf", ["k"]), ("oneOf", ["k"]), ("allOf", ["k", "a"])]
)
async def test_a_tools_schema_is_a_plain_object_at_its_root(api, keyword, required):
    first = {"properties": {"k": {"const": 1}, "a": {"type": "string"}}, "required": ["k", "a"]}
    second = {"properties": {"k": {"const": 2}}, "required": ["k"]}
    schema = {keyword: [{"$ref": "#/$defs/a"}, second], "not": {}, "$defs": {"a": first}}
    request = ask(model=f"{api}/m", tools=[ToolSpec("t", "", schema)])
    _, server = await talk(Verbatim(STREAMS[api]), request)
    tool = server.requests[0]["tools"][0]
    tool = tool.get("function") or tool.get("functionDeclarations", [tool])[0]
    sent = tool.get("parameters") or tool.get("input_schema") or tool["parametersJsonSchema"]
    assert sent.keys() == {"type", "properties", "required", "description", "$defs"}
    assert (sent["required"], list(sent["properties"])) == (required, ["k", "a"])
    assert list(sent["properties"]["k"].values()) == [[{"const": 1}, {"const": 2}]]
    assert keyword in sent["description"]


@pytest.mark.parametrize(
    ("model", "refused", "complaint", "taken"),
    [
        ("openai/gpt-5", ["none"], "'reasoning_effort' does not support 'none'", '"minimal"'),
        ("openai/gpt-4o", ["reasoning_effort"], "Unrecognized argument: reasoning_effort", ""),
        ("openai-responses/o3", ["none", "minimal"], "'none' is not supported with 'o3'", '"low"'),
        ("anthropic/claude-fable-5", ["disabled"], '"thinking.type.disabled" is not', '"low"'),
        ("gemini/gemini-3.1-pro", ["MINIMAL"], "Thinking level MINIMAL is not supported", '"LOW"'),
        ("gemini/gemini-2.5-pro", [": 0"], "This model only works in thinking mode.", "128"),
    ],
)
async def test_off_is_the_least_reasoning_that_a_model_takes(model, refused, complaint, taken):
    def is_bad(body):
        return any(word in json.dumps(body) for word in refused)

    request = ask(model=model, params=OFF)
    reply, server = await talk(refusing(model.split("/")[0], is_bad, complaint), request, request)
    assert reply.message.text == SAID and type(reply.message.blocks[0]) is Text
    assert server.requests[-1] == server.requests[-2] and taken in json.dumps(server.requests[-1])


async def test_a_summary_of_thinking_is_not_insisted_on():
    complaint = "Your organization must be verified to generate reasoning summaries."
    script = refusing("openai-responses", lambda body: "reasoning" in body, complaint)
    request = ask(model="openai-responses/o3", params=ProviderParams(reasoning="emit"))
    assert (await talk(script, request))[0].message.text == SAID


async def test_a_refusal_that_nothing_mends_is_reported():
    complaint = "reasoning, thinking signature, max_tokens, stream_options, summary, tools too long"
    with pytest.raises(ModelError, match="tools too long") as caught:
        await talk(error(400, complaint), ask(params=OFF, tools=[WEATHER]))
    assert caught.value.code == "bad_request"


async def test_402_is_out_of_credit():
    with pytest.raises(ModelError) as caught:
        await talk([error(402, "Insufficient Balance")], ask())
    assert caught.value.code == "out_of_credit"


async def test_deepseek_gets_back_all_its_reasoning_while_there_are_tools():
    answer = streamed({"reasoning_content": "So."}, {"content": "Sunny."})
    reply, _ = await talk(answer, ask(params=ProviderParams(reasoning="silent")))
    _, server = await talk(answer, after(reply, tools=[WEATHER]), after(reply))
    sent = [body["messages"][1].get("reasoning_content") for body in server.requests]
    assert sent == ["So.", None]

    # 0.1.0 kept nothing to send back with the reply that ends a turn.
    request = after(decode("openai", STREAMS["openai"]), tools=[WEATHER])
    request.messages += [Message("assistant", (Reasoning("Old."), Text("Hi"))), Message.user("On")]
    _, server = await talk(answer, request)
    assert server.requests[0]["messages"][-2]["reasoning_content"] == "Old."


async def test_openrouters_reasoning_details_go_back_merged():
    def text(said, **fields):
        return {"type": "reasoning.text", "text": said, "index": 0, **fields}

    summary = {"type": "reasoning.summary", "summary": "x"}
    secret = {"type": "reasoning.encrypted", "data": "d"}
    pieces = [text("a", signature=None), text("b"), text("", signature="s"), text("c")]
    pieces += [summary, summary, secret, secret]
    answer = streamed(*({"reasoning_details": [piece]} for piece in pieces), {"content": "Hi"})
    reply, _ = await talk(answer, ask())
    _, server = await talk(answer, after(reply))
    merged = [text("ab", signature="s"), text("c"), summary | {"summary": "xx"}, secret, secret]
    assert server.requests[0]["messages"][1]["reasoning_details"] == merged


async def test_mistrals_content_may_be_a_list_of_parts():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thought, {"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "Oui"}]
    reply, _ = await talk([streamed({"content": parts}, {"content": "."})], ask())
    assert reply.message.blocks == (Reasoning("Hm."), Text("Oui."))


@pytest.mark.parametrize(
    ("model", "refused", "taken", "calls"),
    [
        ("mistral-large-latest", "max_completion_tokens", "max_tokens", 1),
        ("deepseek-flash", "max_completion_tokens", "max_tokens", 1),
        ("ours", "max_completion_tokens", "max_tokens", 2),
        ("ours", "stream_options", "max_completion_tokens", 2),
    ],
)
async def test_the_limit_has_the_name_that_the_server_knows(model, refused, taken, calls):
    complaint = {"detail": [{"type": "extra_forbidden", "loc": ["body", refused]}]}
    script = refusing("openai", lambda body: refused in body, complaint, status=422)
    request = ask(model=f"openai/{model}", params=ProviderParams(max_output_tokens=99))
    _, server = await talk(script, request)
    assert (server.requests[-1][taken], len(server.requests)) == (99, calls)


CALL = '{"name": "get_weather", "arguments": {"city": "7"}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"```json\n[{CALL}]\n```",
        f"<think>Hm.</think><tool_call>\n{CALL}\n</tool_call>",
        f"Let me look.\n<tool_call>{CALL}",
        '<|python_tag|>{"type": "function", "name": "get_weather", "parameters": {"city": "7"}}',
        f"[TOOL_CALLS] [{CALL}]",
        '[TOOL_CALLS]get_weather[ARGS]{"city": "7"}',
        '<function=get_weather>{"city": "7"}</function>',
        "<tool_call>\n<function=get_weather>\n<parameter=city>\n7\n</parameter>\n</function>\n"
        "</tool_call>",
        "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
        '[get_weather(city="7")]',
    ],
)
async def test_a_call_that_arrives_as_text_is_a_call(text):
    deltas = []
    with ModelServer(text) as server:
        async with router_for(server.base_url) as router:
            reply = await router.complete(ask(tools=[WEATHER]), lambda *d: deltas.append(d))
    (call,) = reply.message.tool_calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "7"})
    assert call.id and reply.stop_reason == "tool_use"
    assert reply.message.text == ("Let me look." if text.startswith("Let") else "")
    shown = deltas[len(deltas) - deltas[::-1].index(("restart", "")) :]
    assert "".join(said for kind, said in shown if kind == "text") == reply.message.text


async def test_a_broken_call_in_text_is_one_that_the_model_must_mend():
    reply, _ = await talk(f"<tool_call>{CALL[:-3]}</tool_call>" * 2, ask(tools=[WEATHER]))
    assert [call.name for call in reply.message.tool_calls] == ["get_weather"] * 2
    with pytest.raises(msgspec.DecodeError):
        msgspec.json.decode(reply.message.tool_calls[0].arguments)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (f"The page said <tool_call>{CALL}</tool_call>", {}),
        (f"Like so:\n```\n<tool_call>{CALL}</tool_call>\n```", {}),
        (f"<tool_call>{CALL}</tool_call>\nis how one calls it.", {}),
        (f"Write {CALL}", {}),
        (CALL.replace("get_weather", "get_weather_2"), {}),
        ('{"name": "get_weather", "rating": 5}', {}),
        (CALL, {"may_call_tools": False}),
        (CALL, {"output_schema": {"required": ["name", "arguments"]}}),
        (CALL, {"model": "openai/gpt-5.5"}),
    ],
)
async def test_an_answer_that_only_looks_like_a_call_stays_an_answer(text, fields):
    reply, _ = await talk(text, ask(tools=[WEATHER], **fields))
    assert reply.message.blocks == (Text(text),)


async def test_an_array_or_object_that_arrives_as_a_string_is_unwrapped():
    properties = {
        "list": {"anyOf": [{"type": "array"}, {"type": "null"}]},
        "table": {"$ref": "#/$defs/table"},
        "text": {"type": ["string", "array"]},
        "broken": {"type": "array"},
    }
    table = {"type": "object", "properties": {"inner": {"type": "array"}}}
    tool = ToolSpec("t", "", {"properties": properties, "$defs": {"table": table}})
    same = {"text": "[1]", "broken": "[1", "unknown": "[1]"}
    sent = {"list": "[9007199254740993]", "table": json.dumps({"inner": "[2]"}), **same}
    reply, _ = await talk(Answer(calls=[("t", sent), ("t", json.dumps(sent))]), ask(tools=[tool]))
    meant = {"list": [9007199254740993], "table": {"inner": [2]}, **same}
    assert [json.loads(call.arguments) for call in reply.message.tool_calls] == [meant] * 2

"""Encoding, judged by the vendors' own SDK types."""

import json
import typing
from collections.abc import Iterable
from functools import cache

import msgspec
import pydantic
import pytest

from mobpack_runtime.errors import InputError
from mobpack_runtime.messages import Image, Message, Text, ToolCall, ToolResult
from mobpack_runtime.providers.model import ToolSpec
from mobpack_runtime.providers.result_images import with_images_apart
from mobpack_runtime.providers.structured import closed_schema
from mobpack_runtime.team.definition.types import ProviderParams
from tests.providers.helpers import (
    APIS,
    EVENTS,
    KEY,
    MODELS,
    SAID,
    SIGNATURE,
    STREAMS,
    THOUGHT,
    WEATHER,
    ask,
    body_of,
    decode,
    encode,
)

VERDICT = {
    "title": "Verdict",
    "type": "object",
    "properties": {
        "title": {"type": "string", "maxLength": 80},
        "maxLength": {"type": "integer", "minimum": 0},
    },
    "required": ["title", "maxLength"],
}
TAGS = {
    "openai": {"provider": "open_ai", "reasoning_effort": "high", "prompt_cache_key": "k"},
    "anthropic": {"provider": "anthropic", "effort": "x_high", "inference_geo": {"kind": "us"}},
    "gemini": {"provider": "gemini", "thinking": {"thinking_level": "low"}, "top_k": 4},
}


def stored(message):
    return msgspec.json.decode(msgspec.json.encode(message), type=Message)


def conversation(made_by):
    """It has each kind of block, runs of one role, an empty reply and broken arguments."""
    return [
        Message.user("First."),
        Message("user", (Text("Look:"), Image("image/png", "aGk="))),
        Message("assistant", ()),
        Message.user(""),
        Message("assistant", (Text("One."),)),
        Message("assistant", (ToolCall("functions.f:0", "get_weather", '{"city": '),)),
        Message("tool", (ToolResult("functions.f:0", "get_weather", "bad JSON", True),)),
        stored(decode(made_by, STREAMS[made_by]).message),
        Message("tool", (ToolResult("b", "get_weather", "rain"),)),
        Message("tool", (ToolResult("a", "get_weather", "sun"),)),
        Message.user("Go on."),
    ]


@cache
def _sdk_type(name):
    if name == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as params
    elif name == "openai-responses":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as params,
        )
    else:
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as params,
        )
    return pydantic.TypeAdapter(params)


def _drained(value):
    """pydantic checks an `Iterable` field only as it is read."""
    if isinstance(value, dict):
        return {key: _drained(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_drained(item) for item in value]
    return value


def check_with_sdk(provider, body):
    if provider == "gemini":
        from google.genai import types

        class Request(pydantic.BaseModel, extra="forbid"):
            contents: list[types.Content]
            systemInstruction: types.Content | None = None
            tools: list[types.Tool] = []
            toolConfig: types.ToolConfig | None = None
            generationConfig: types.GenerationConfig | None = None

        Request.model_validate_json(json.dumps(body))
    else:
        # The types drop what they do not know, so equality also shows that nothing is unknown.
        assert _drained(_sdk_type(provider).validate_python(body)) == body


@pytest.mark.parametrize("provider", MODELS)
def test_an_image_in_a_result_reaches_each_api_after_the_last_result(provider):
    picture = (Image("image/png", "cGljdHVyZSEh"),)
    messages = [
        Message.user("Draw."),
        Message("assistant", (ToolCall("a", "draw", "{}"), ToolCall("b", "draw", "{}"))),
        Message("tool", (ToolResult("a", "draw", "first result", images=picture),)),
        Message("tool", (ToolResult("b", "draw", "last result"),)),
    ]
    body = body_of(provider, ask(messages=with_images_apart(messages)))
    if provider in APIS:  # Ollama's form is checked in test_ollama.py
        check_with_sdk(provider, body)
    assert str(body).partition("last result")[2].count("cGljdHVyZSEh") == 1


@pytest.mark.filterwarnings("error::UserWarning:google")  # how that SDK takes an unknown enum
@pytest.mark.parametrize("made_by", APIS)
@pytest.mark.parametrize("provider", APIS)
def test_requests_fit_the_vendors_types(provider, made_by):
    sampling = {} if provider == "anthropic" else {"temperature": 0.5, "top_p": 0.9}
    tag = TAGS.get(provider, TAGS["openai"])
    for fields in (
        {},
        {"system": "Be brief.", "tools": [WEATHER, ToolSpec("ping", "", {})]},
        {"tools": [WEATHER], "may_call_tools": False, "output_schema": VERDICT},
        {"params": ProviderParams(max_output_tokens=9000, thinking_budget_tokens=2000, **sampling)},
        {"params": ProviderParams(reasoning="emit", provider_tag=tag)},
        {"params": ProviderParams(reasoning="off")},
    ):
        body = body_of(provider, ask(messages=conversation(made_by), **fields))
        if made_by == provider == "openai":  # compatible servers' fields
            assert body["messages"][-4].pop("reasoning_content") == THOUGHT
            assert body["messages"][-4]["tool_calls"][0].pop("extra_content")
            for message in body["messages"] if "tools" in body else ():
                message.pop("reasoning_content", None)
        check_with_sdk(provider, body)


@pytest.mark.parametrize("provider", APIS)
def test_the_sdk_check_notices_a_misplaced_field(provider):
    body = body_of(provider, ask())
    (body.get("messages") or body.get("input") or body["contents"])[0]["text"] = "stray"
    with pytest.raises((AssertionError, pydantic.ValidationError)):
        check_with_sdk(provider, body)


def test_the_sample_streams_fit_the_vendors_types():
    from anthropic.types import RawMessageStreamEvent
    from google.genai.types import GenerateContentResponse
    from openai.types.chat import ChatCompletionChunk
    from openai.types.responses import ResponseOutputItem

    items = [event["item"] for event in EVENTS["openai-responses"] if "item" in event]
    for kind, values in (
        (ChatCompletionChunk, EVENTS["openai"]),
        (RawMessageStreamEvent, EVENTS["anthropic"]),
        (GenerateContentResponse, EVENTS["gemini"]),
        (ResponseOutputItem, items),
    ):
        assert pydantic.TypeAdapter(typing.Sequence[kind]).validate_json(json.dumps(values))


def test_signed_thinking_goes_back_unchanged_and_in_order():
    reply = body_of("anthropic", ask(messages=conversation("anthropic")))["messages"][-2]
    assert reply["content"][:3] == [
        {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
        {"type": "redacted_thinking", "data": "b3BhcXVl"},
        {"type": "text", "text": SAID},
    ]
    sent = body_of("openai-responses", ask(messages=conversation("openai-responses")))["input"]
    events = EVENTS["openai-responses"]
    assert sent[-7:-3] == [e["item"] for e in events if e["type"] == "response.output_item.done"]
    parts = body_of("gemini", ask(messages=conversation("gemini")))["contents"][-3]["parts"]
    assert parts == [{"text": SAID}, *EVENTS["gemini"][3]["candidates"][0]["content"]["parts"]]


@pytest.mark.parametrize("made_by", APIS)
@pytest.mark.parametrize("provider", APIS)
def test_a_signature_goes_only_to_the_api_that_made_it(provider, made_by):
    sent = json.dumps(body_of(provider, ask(messages=conversation(made_by))))
    assert (SIGNATURE in sent) == (provider == made_by)
    assert json.dumps(SAID) in sent


def test_anthropic_gets_alternating_roles_valid_ids_and_cache_marks():
    messages = conversation("openai") + conversation("openai")
    body = body_of("anthropic", ask(messages=messages, system="Be brief."))
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    parts = [part for message in body["messages"] for part in message["content"]]
    ids = [part["id"] for part in parts if part["type"] == "tool_use"]
    assert len(set(ids)) == 6 and ids[0] == "functions_f_0"
    assert {part["tool_use_id"] for part in parts if part["type"] == "tool_result"} == set(ids)
    assert all(part["text"].strip() for part in parts if part["type"] == "text")
    assert [part for part in parts if "cache_control" in part] == [parts[-1]]
    assert "cache_control" in body["system"][0]


def test_gemini_gets_results_in_call_order_and_a_stand_in_signature():
    *_, calls, results, _ = body_of("gemini", ask(messages=conversation("anthropic")))["contents"]
    assert ["thoughtSignature" in part for part in calls["parts"]] == [False, True, False]
    answers = [part["functionResponse"]["response"] for part in results["parts"]]
    assert answers == [{"output": "sun"}, {"output": "rain"}]


def test_a_models_name_cannot_change_the_url():
    url = encode("gemini", ask(), "../../x?y=#").url
    assert url.endswith("/v1beta/models/..%2F..%2Fx%3Fy%3D%23:streamGenerateContent?alt=sse")


@pytest.mark.parametrize("provider", MODELS)
def test_a_property_named_title_survives(provider):
    body = body_of(provider, ask(tools=[ToolSpec("file", "", VERDICT)]))
    assert json.dumps(VERDICT["properties"]) in json.dumps(body)
    assert json.dumps(VERDICT["required"]) in json.dumps(body)


def test_a_strict_schema_loses_bounds_but_no_property():
    assert closed_schema(VERDICT) == {
        "title": "Verdict",
        "type": "object",
        "properties": {"title": {"type": "string"}, "maxLength": {"type": "integer"}},
        "required": ["title", "maxLength"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (VERDICT, True),
        (VERDICT | {"required": ["title"]}, False),
        ({"type": "object", "properties": {}, "required": []}, False),
        ({"type": "array"}, None),
    ],
)
def test_openai_is_strict_only_where_that_keeps_the_schemas_meaning(schema, strict):
    body = body_of("openai", ask(output_schema=schema))
    assert body.get("response_format", {}).get("json_schema", {}).get("strict") is strict
    assert json.dumps(schema, separators=(",", ":")) in body["messages"][0]["content"]


def test_a_schema_never_takes_tools_from_an_open_model_until_a_repair():
    fields = {"tools": [WEATHER], "output_schema": VERDICT}
    assert {"tools", "response_format"} <= body_of("openai", ask(**fields)).keys()
    first = body_of("openai", ask(**fields), "qwen3")
    assert "response_format" not in first and "tool_choice" not in first
    repair = body_of("openai", ask(**fields, repairing=True), "qwen3")
    assert repair["response_format"]["json_schema"]["schema"] == VERDICT
    assert repair["tool_choice"] == "none"


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("claude-sonnet-4-20250514", "enabled"),
        ("claude-haiku-4-5", "enabled"),
        ("claude-sonnet-4-6", "enabled"),
        ("claude-opus-4-7", "adaptive"),
        ("claude-opus-5", "adaptive"),
    ],
)
def test_a_thinking_budget_goes_only_to_models_that_take_one(model, kind):
    body = body_of("anthropic", ask(params=ProviderParams(thinking_budget_tokens=20_000)), model)
    assert body["thinking"]["type"] == kind
    assert body["max_tokens"] > body["thinking"].get("budget_tokens", 0)


@pytest.mark.parametrize(("limit", "budget"), [(None, 4096), (4000, 2000), (1500, 1024)])
def test_the_default_thinking_budget_fits_inside_the_output_limit(limit, budget):
    request = ask(params=ProviderParams(reasoning="emit", max_output_tokens=limit))
    body = body_of("anthropic", request, "claude-haiku-4-5")
    assert body["thinking"]["budget_tokens"] == budget < body["max_tokens"]


def test_a_tag_applies_to_its_own_api_and_cannot_set_other_fields():
    request = ask(params=ProviderParams(provider_tag=TAGS["anthropic"]))
    assert body_of("anthropic", request)["output_config"] == {"effort": "xhigh"}
    assert body_of("openai", request) == body_of("openai", ask())
    for knob in "web_search", "model":
        tag = {"provider": "open_ai", knob: "x"}
        with pytest.raises(InputError, match=f"provider_tag.{knob} is not supported"):
            encode("openai", ask(params=ProviderParams(provider_tag=tag)))


def test_only_needed_headers_are_sent_and_no_repr_shows_the_key():
    calls = {provider: encode(provider, ask()) for provider in APIS}
    assert calls["openai"].headers == {"authorization": f"Bearer {KEY}"}
    assert calls["openai-responses"].headers == calls["openai"].headers
    assert calls["gemini"].headers == {"x-goog-api-key": KEY}
    assert calls["anthropic"].headers["anthropic-dangerous-direct-browser-access"] == "true"
    assert KEY not in repr(calls) + "".join(call.url for call in calls.values())

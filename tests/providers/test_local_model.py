"""Three APIs against a real llama.cpp server."""

import json

import pytest

from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Message, ToolResult
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.team.definition.types import ProviderParams
from tests.local_model import local_model
from tests.providers.helpers import WEATHER, ask, ignore, router_for

pytestmark = pytest.mark.outside_data

SHORT = ProviderParams(max_output_tokens=64)
SKY = {
    "type": "object",
    "properties": {"sky": {"type": "string", "enum": ["blue", "grey"]}, "dry": {"type": "boolean"}},
    "required": ["sky", "dry"],
}


@pytest.fixture(scope="module")
def base_url():
    with local_model(context=1024) as url:
        yield url


@pytest.fixture
async def router(base_url):
    async with router_for(base_url, key=None) as router:
        yield router


@pytest.fixture(params=["openai", "openai-responses", "anthropic"])
def model(request):
    return f"{request.param}/smol"


async def test_a_turn_streams_and_a_second_follows_it(router, model):
    deltas = []
    request = ask("What is the capital of France?", model, system="Be brief.", params=SHORT)
    reply = await router.complete(request, lambda kind, text: deltas.append(text))
    assert "Paris" in reply.message.text and reply.stop_reason == "end_turn"
    assert len(deltas) > 1 and "".join(deltas) == reply.message.text
    assert 10 < reply.usage.input_tokens < 60 and reply.usage.output_tokens >= len(deltas)

    request.messages += reply.message, Message.user("Thanks."), Message.user("And of Italy?")
    assert "Rome" in (await router.complete(request, ignore)).message.text


async def test_a_tool_is_called_and_its_result_is_read(router, model):
    request = ask("Call get_weather for Paris.", model, tools=[WEATHER])
    reply = await router.complete(request, ignore)
    calls = reply.message.tool_calls  # this model sometimes makes its call twice
    assert (calls[0].name, json.loads(calls[0].arguments)) == ("get_weather", {"city": "Paris"})
    assert reply.stop_reason == "tool_use"

    results = tuple(ToolResult(call.id, call.name, "It is 17 degrees in Paris.") for call in calls)
    request.messages += reply.message, Message("tool", results)
    assert "17" in (await router.complete(request, ignore)).message.text


async def test_an_answer_is_bound_to_a_schema(router, model):
    prompt = "Write a poem about the sky."  # so only the server's grammar can make it JSON
    if model.startswith("anthropic/"):  # there llama.cpp enforces no schema, and words must do
        prompt = 'Answer with exactly this JSON: {"sky": "blue", "dry": true}'
    request = ask(prompt, model, output_schema=SKY, params=SHORT)
    reply = await router.complete(request, ignore)
    assert schema_errors(SKY, json.loads(reply.message.text)) == []


async def test_a_repair_binds_a_member_that_has_tools(router):
    fields = {"tools": [WEATHER], "output_schema": SKY, "repairing": True, "params": SHORT}
    reply = await router.complete(ask("Call get_weather for Paris.", **fields), ignore)
    assert schema_errors(SKY, json.loads(reply.message.text)) == []


async def test_a_reply_that_is_cut_off_says_so(router, model):
    request = ask("Write a long story.", model, params=ProviderParams(max_output_tokens=4))
    assert (await router.complete(request, ignore)).stop_reason == "max_tokens"


async def test_too_long_a_prompt_is_a_context_overflow(router, model):
    with pytest.raises(ModelError) as caught:
        await router.complete(ask("word " * 2000, model), ignore)
    assert caught.value.code == "context_overflow"

"""Which price a provider's reply gets."""

import pytest

from mobpack.api.models import AllModels
from mobpack.prices.cache import read_table
from mobpack_runtime.messages import Message, Usage
from mobpack_runtime.prices.pricing import Pricing
from mobpack_runtime.providers.model import ModelRequest
from mobpack_runtime.providers.scripted import reply
from tests.model_server import ModelServer, Verbatim, chunk, sse

GATEWAY = "http://127.0.0.1:4000/v1"


@pytest.mark.parametrize(
    ("model", "url", "cost"),
    [
        ("openai/gpt-4o", "https://api.openai.com/v1", 2.5),
        ("gpt-4o", GATEWAY, 2.5),
        ("anthropic/claude-haiku-4-5", "https://api.anthropic.com", 1),
        ("gemini/gemini-2.0-flash", "https://generativelanguage.googleapis.com", 0.1),
        ("openai/openai/gpt-4o", "https://openrouter.ai/api/v1", 2.5),
        ("openai/gpt-4o", "https://api.mistral.ai/v1", None),
        ("openai/my-own", GATEWAY, None),
        ("ollama/qwen3", "http://127.0.0.1:11434", 0),
        ("ollama/gpt-oss:120b-cloud", "http://127.0.0.1:11434", None),
        ("ollama/qwen3", "https://ollama.com", None),
    ],
)
async def test_the_address_chooses_the_seller(model, url, cost):
    async def answer_without_sending():
        return reply("Hi", input_tokens=1_000_000)

    request = ModelRequest(model=model, messages=())
    priced = await Pricing(read_table).priced(request, url, answer_without_sending)
    assert priced.usage.cost_usd == cost


async def test_writes_to_a_cache_and_reasoning_outside_the_completion_are_counted(monkeypatch):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "total_tokens": 150,
        "prompt_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 30},
        "completion_tokens_details": {"reasoning_tokens": 40},
    }
    with ModelServer(Verbatim(sse(chunk("stop", content="Hi") | {"usage": usage}))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        models = AllModels(None)
        request = ModelRequest(model="openai/gpt-4o", messages=[Message.user("Hi")])
        answer = await models.complete(request, lambda *_: None)
        await models.close()
    assert answer.usage == Usage(100, 50, 20, 40, 30, (80 * 2.5 + 20 * 1.25 + 50 * 10) / 1e6)

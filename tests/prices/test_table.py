"""The table gives the figures of the library that it is drawn from."""

import random
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data import providers

from mobpack.prices import cache
from mobpack.prices.drawing import draw_table
from mobpack_runtime.messages import Usage
from mobpack_runtime.prices.table import UNKNOWN, PriceTable

NOW = datetime(2026, 12, 1, tzinfo=UTC)


def their_cost(seller, name, usage, moment):
    theirs = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
    )
    return genai_prices.calc_price(theirs, name, provider_id=seller, genai_request_timestamp=moment)


def some_usage(chance):
    prompt = chance.choice([100, 128_000, 200_000, 200_001, 272_000, 272_001, 900_000])
    return Usage(
        input_tokens=prompt,
        output_tokens=5_000,
        cached_tokens=chance.randrange(prompt // 2),
        reasoning_tokens=chance.randrange(5_000),
        cache_write_tokens=chance.randrange(prompt // 2),
    )


@pytest.mark.parametrize(
    "share", [0.03, pytest.param(1, marks=pytest.mark.soak)], ids=["a sample", "all"]
)
def test_each_model_costs_what_the_library_says(share):
    table = PriceTable(draw_table())
    chance = random.Random(1)
    compared = 0
    for seller in providers:
        is_main = seller.id in ("anthropic", "openai", "google", "deepseek", "perplexity")
        for model in seller.models:
            if not (is_main or chance.random() < share):
                continue
            tariff = table.tariff(seller.id, model.id)
            if seller.find_model(model.id, all_providers=providers) is None:
                assert tariff is UNKNOWN
                continue
            for _ in range(5):
                usage = some_usage(chance)
                moment = NOW - timedelta(minutes=chance.randrange(800 * 24 * 60))
                theirs = their_cost(seller.id, model.id, usage, moment)
                ours = tariff.cost(usage, moment.timestamp())
                if ours is None:
                    assert None in (theirs.model_price.input_mtok, theirs.model_price.output_mtok)
                else:
                    assert ours == pytest.approx(float(theirs.total_price), abs=1e-11), model.id
                    compared += 1
    assert compared > 1000


@pytest.mark.parametrize(
    ("seller", "name"),
    [("openai", "GPT-4o-20240806"), ("azure", "claude-sonnet-4-5"), ("google", "gemini-2.5-pro")],
)
def test_other_spellings_and_resold_models(seller, name):
    usage = Usage(300_000, 10)
    ours = PriceTable(draw_table()).tariff(seller, name).cost(usage, NOW.timestamp())
    assert ours == pytest.approx(float(their_cost(seller, name, usage, NOW).total_price))


def test_a_model_that_is_listed_without_a_price_is_not_free():
    tariff = PriceTable(draw_table()).tariff("github-copilot", "gpt-4o")
    assert tariff.cost(Usage(10, 10), NOW.timestamp()) is None


def test_a_damaged_or_unwritable_cache_is_no_obstacle(home):
    (home / "cache").write_text("a file in the folder's way")
    assert cache.encoded_table() == draw_table()
    (home / "cache").unlink()
    cache.encoded_table()
    cache.cache_file().write_bytes(draw_table()[:1000])
    assert cache.encoded_table() == cache.cache_file().read_bytes() == draw_table()

"""From the records of `genai-prices` to those of `mobpack_runtime.prices.table`."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import chain, product
from typing import Any

import msgspec
from genai_prices import types
from genai_prices.data import providers

from mobpack_runtime.prices.table import Period, Rates, Seller, Tariff, Test


@cache
def draw_table() -> bytes:
    known = {provider.id for provider in providers}
    sellers = {
        provider.id: Seller(
            url_pattern=provider.api_pattern,
            resells=[name for name in provider.fallback_model_providers or () if name in known],
            tariffs=msgspec.Raw(msgspec.json.encode(list(map(_tariff, provider.models)))),
        )
        for provider in providers
    }
    return msgspec.json.encode(sellers)


def _tariff(model: types.ModelInfo) -> Tariff:
    listed = model.prices
    if isinstance(listed, types.ModelPrice):
        listed = [types.ConditionalPrice(prices=listed)]
    # The library lists no price both for a free model and for one whose price it lacks.
    is_free = model.id.endswith(":free")
    return Tariff(_names(model.match), [_period(each, is_free=is_free) for each in listed])


def _names(clause: Any) -> list[list[Test]]:
    if isinstance(clause, types.ClauseOr):
        return [tests for part in clause.or_ for tests in _names(part)]
    if isinstance(clause, types.ClauseAnd):
        return [list(chain(*choice)) for choice in product(*map(_names, clause.and_))]
    [(kind, text)] = vars(clause).items()
    return [[msgspec.convert([kind, text if kind == "regex" else text.lower()], Test)]]


def _period(listed: types.ConditionalPrice, *, is_free: bool) -> Period:
    prices = listed.prices
    has_prices = is_free or (prices.input_mtok is not None and prices.output_mtok is not None)
    tiers = _tiers(prices) if has_prices else []
    match listed.constraint:
        case types.StartDateConstraint(start_date=day):
            return Period(tiers, since=_seconds(day, time()))
        case types.TimeOfDateConstraint(start_time=start, end_time=end):
            first_day = date(1970, 1, 1)
            return Period(tiers, daily=(_seconds(first_day, start), _seconds(first_day, end)))
    return Period(tiers)


def _seconds(day: date, of_day: time) -> int:
    return int(datetime.combine(day, of_day, of_day.tzinfo or UTC).timestamp())


def _tiers(prices: types.ModelPrice) -> list[Rates]:
    tiered = [price for price in vars(prices).values() if isinstance(price, types.TieredPrices)]
    starts = {tier.start for price in tiered for tier in price.tiers}
    return [_rates(prices, above) for above in sorted({0, *starts})]


def _rates(prices: types.ModelPrice, above: int) -> Rates:
    def rate(price: Decimal | types.TieredPrices | None, otherwise: float = 0) -> float:
        if isinstance(price, types.TieredPrices):
            reached = [tier.price for tier in price.tiers if tier.start <= above]
            price = reached[-1] if reached else price.base
        return otherwise if price is None else float(price)

    for_input = rate(prices.input_mtok)
    for_output = rate(prices.output_mtok)
    return Rates(
        above=above,
        input=for_input,
        output=for_output,
        cache_read=rate(prices.cache_read_mtok, for_input),
        cache_write=rate(prices.cache_write_mtok, for_input),
        reasoning=rate(prices.output_reasoning_mtok, for_output),
        call=rate(prices.requests_kcount) / 1000,
    )

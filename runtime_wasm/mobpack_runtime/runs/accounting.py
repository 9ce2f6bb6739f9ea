"""What a run has spent, as its report gives it."""

from collections.abc import Mapping
from typing import TypedDict

from msgspec import structs

from mobpack_runtime.state.mob_state import COST_DIGITS, Spending


class Spent(TypedDict):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    model_calls: int
    tool_calls: int
    total_tokens: int
    cost_usd: float | None  # None unless every call had a price


class Accounting(TypedDict):
    cost_usd: float | None
    usage_total: Spent
    members: dict[str, Spent]


def accounting_of(spending: Mapping[str, Spending]) -> Accounting:
    columns = zip(*map(structs.astuple, spending.values()), strict=True)
    total = _shown(Spending(*map(sum, columns)))
    return Accounting(
        cost_usd=total["cost_usd"],
        usage_total=total,
        members={name: _shown(spent) for name, spent in sorted(spending.items())},
    )


def _shown(spent: Spending) -> Spent:
    is_priced = spent.priced_calls == spent.model_calls
    return Spent(
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cached_tokens=spent.cached_tokens,
        reasoning_tokens=spent.reasoning_tokens,
        model_calls=spent.model_calls,
        tool_calls=spent.tool_calls,
        total_tokens=spent.input_tokens + spent.output_tokens,
        cost_usd=round(spent.priced_usd, COST_DIGITS) if is_priced else None,
    )

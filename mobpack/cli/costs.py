"""Costs as a terminal shows them."""

from mobpack.cli.events import member_name
from mobpack.prices.wording import dollars
from mobpack_runtime.runs.accounting import Accounting

_MEMBERS_SHOWN = 8


def by_member(accounting: Accounting) -> str:
    """The dearest first. Empty unless there are several members and one has cost something."""
    costs: dict[str, float | None] = {}
    for identity, spent in accounting["members"].items():
        name = member_name(identity)
        earlier = costs.get(name, 0.0)
        own = spent["cost_usd"]
        costs[name] = None if earlier is None or own is None else earlier + own
    if len(costs) < 2 or not any(costs.values()):
        return ""
    names = sorted(costs, key=lambda name: (costs[name] is not None, -(costs[name] or 0)))
    shown = [f"{name} {dollars(costs[name])}" for name in names[:_MEMBERS_SHOWN]]
    if len(names) > _MEMBERS_SHOWN:
        shown.append(f"and {len(names) - _MEMBERS_SHOWN:,} more")
    return f"Cost by member: {', '.join(shown)}"

"""An agent's schedules spend from the budget that it was working on, and never get a new one.

While that budget is open they charge it. Once it has ended, it is opened again under the same name
with what was left. Scheduled turns that make further schedules are on that budget too.
"""

from msgspec import structs

from mobpack_runtime.engine.budgets import CONCLUDED, why_spent
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.runs.reports import stored_detail
from mobpack_runtime.services.schedules.records import Allowance
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import Budget


def allowance_on(root: MobContext, budget_name: str) -> Allowance:
    """What is left of an open budget, or of the one above it. Raises MobError if nothing is."""
    chain = root.budgets.chain(budget_name)
    if not chain:
        raise _spent("its run has ended")
    top = chain[-1]
    is_run = top.name in root.state.runs
    return Allowance(top.name, _left(root, top.budget), top.budget.model, is_run)


async def renewed(root: MobContext, allowance: Allowance) -> Allowance:
    """The allowance as it stands, with its budget open. Raises MobError if it is over."""
    log = root.log
    name = allowance.budget
    left = allowance.left
    if not root.budgets.chain(name):
        if allowance.is_run:  # it may have been cancelled while no process drove the mob
            await log.journal.sync()
            _, budget = await stored_detail(log, name)
            left = _left(root, budget)
        log.record(ev.BudgetOpened(name, left, allowance.model))
    return allowance_on(root, name)


def _left(root: MobContext, budget: Budget) -> Limits:
    limits = budget.limits or root.limits
    if budget.stop and budget.stop.cause != CONCLUDED:
        raise _spent(budget.stop.reason)
    if reason := why_spent(budget, limits):
        raise _spent(reason)
    most_usd = limits.max_cost_usd
    return structs.replace(
        limits,
        max_tokens=limits.max_tokens - budget.tokens,
        max_tool_calls=max(limits.max_tool_calls - budget.tool_calls, 0),
        max_helpers=max(limits.max_helpers - budget.helpers, 0),
        max_cost_usd=None if most_usd is None else most_usd - budget.priced_usd,
    )


def _spent(why: str) -> MobError:
    return MobError(
        f"the budget of the work that made this schedule is over: {why}", code="budget_exhausted"
    )

"""The rules for what a budget has spent."""

from itertools import islice

from mobpack_runtime.limits.runs import REMEMBERED_WORK
from mobpack_runtime.messages import Usage
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.fold.rules import on
from mobpack_runtime.state.mob_state import (
    Budget,
    MobState,
    Spending,
)


@on(ev.WaitExcused)
def _wait_excused(state: MobState, event: ev.WaitExcused, at: int) -> None:
    state.budgets[event.budget].last_active = at


@on(ev.TimeCorrected)
def _time_corrected(state: MobState, event: ev.TimeCorrected, at: int) -> None:
    budget = state.budgets[event.budget]
    budget.active_ms = event.active_ms
    budget.last_active = at


@on(ev.LimitReached)
def _limit_reached(state: MobState, event: ev.LimitReached, at: int) -> None:
    counts = state.budgets[event.budget].cut_short
    counts[event.limit] = counts.get(event.limit, 0) + event.count


@on(ev.BudgetOpened)
def _budget_opened(state: MobState, event: ev.BudgetOpened, at: int) -> None:
    state.budgets[event.budget] = Budget(event.limits, event.model, last_active=at)
    # Idle budgets linger a while, because a child mob may still be charging them.
    if len(state.budgets) > 2 * (REMEMBERED_WORK + len(state.open_work) + len(state.runs)):
        for name in list(islice(state.budgets, len(state.budgets) - REMEMBERED_WORK)):
            if name not in state.open_work and name not in state.runs:
                del state.budgets[name]


def _charge(
    budget: Budget, spender: str, usage: Usage | ev.UsageRecorded, tool_calls: int, at: int
) -> None:
    budget.tokens += usage.input_tokens + usage.output_tokens
    budget.tool_calls += tool_calls
    budget.active_ms += max(at - budget.last_active, 0)
    budget.last_active = at
    spending = budget.spending.get(spender)
    if spending is None:
        spending = budget.spending[spender] = Spending()
    spending.input_tokens += usage.input_tokens
    spending.output_tokens += usage.output_tokens
    spending.cached_tokens += usage.cached_tokens
    spending.reasoning_tokens += usage.reasoning_tokens
    spending.model_calls += 1
    spending.tool_calls += tool_calls
    cost = usage.cost_usd
    if cost is None:
        budget.unpriced_calls += 1
    else:
        budget.priced_usd += cost
        spending.priced_calls += 1
        spending.priced_usd += cost


@on(ev.UsageRecorded)
def _usage(state: MobState, event: ev.UsageRecorded, at: int) -> None:
    member = state.members[event.agent_identity]
    member.tokens += event.input_tokens + event.output_tokens
    member.worked |= event.worked
    member.charges += 1
    member.calls_allowed = event.tool_calls
    if budget := state.budgets.get(event.budget):
        _charge(budget, event.agent_identity, event, event.tool_calls, at)


@on(ev.UsageForwarded)
def _usage_forwarded(state: MobState, event: ev.UsageForwarded, at: int) -> None:
    _charge(state.budgets[event.budget], event.spender, event.usage, event.tool_calls, at)


@on(ev.HelperCharged)
def _helper_charged(state: MobState, event: ev.HelperCharged, at: int) -> None:
    state.budgets[event.budget].helpers += 1


@on(ev.BudgetStopped)
def _budget_stopped(state: MobState, event: ev.BudgetStopped, at: int) -> None:
    state.budgets[event.budget].stop = event

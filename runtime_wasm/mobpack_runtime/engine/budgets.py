"""Budgets. Every piece of work charges one, and all that it causes charges the same.

A mob and the mobs that its agents create share one `Budgets`, so nothing escapes its run's limits.
"""

from typing import TYPE_CHECKING

from msgspec import Struct, structs

from mobpack_runtime.engine.family import Family
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Usage
from mobpack_runtime.signals import Signal
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import COST_DIGITS, Budget
from mobpack_runtime.team.definition.defaults import Budget as PackBudget

if TYPE_CHECKING:
    from mobpack_runtime.engine.grants.meter import Meter

BUDGET_EXHAUSTED = "budget_exhausted"
CANCEL_REQUESTED = "cancel_requested"
CONCLUDED = "concluded"


class Account(Struct, gc=False):
    """An open budget, and the log that records it."""

    name: str
    log: MobLog
    budget: Budget


# A budget and then its parents. The last one has the limits.
Chain = list[Account]


def lowered(limits: Limits, pack: PackBudget) -> Limits:
    asked = {
        "max_tokens": pack.max_tokens,
        "max_tool_calls": pack.max_tool_calls,
        "max_seconds": pack.max_duration_secs,
        "max_cost_usd": pack.max_cost_usd,
    }
    lower = {
        name: amount
        for name, amount in asked.items()
        if amount is not None and ((given := getattr(limits, name)) is None or amount < given)
    }
    return structs.replace(limits, **lower)


def why_spent(budget: Budget, limits: Limits) -> str | None:
    """None while the budget can pay for another model call."""
    if budget.tokens >= limits.max_tokens:
        return (
            f"the budget of {limits.max_tokens} tokens is spent ({budget.tokens} used); it is "
            "the lower of the limit max_tokens and the pack's own budget"
        )
    if limits.max_cost_usd is None:
        return None
    if budget.unpriced_calls:
        return (
            "no price is known for a reply, so the limit max_cost_usd cannot be kept; set that "
            "limit to null"
        )
    if round(budget.priced_usd, COST_DIGITS) >= limits.max_cost_usd:
        return (
            f"the budget of ${limits.max_cost_usd:g} is spent (${budget.priced_usd:g} used); it "
            "is the lower of the limit max_cost_usd and the pack's own budget"
        )
    return None


class Budgets:
    def __init__(self, family: Family, limits: Limits, meter: "Meter | None" = None) -> None:
        self._logs = family.logs
        self.meter = meter
        self.default_limits = limits
        self.stopped: Signal[[]] = Signal()
        self.spent: Signal[[]] = Signal()

    def chain(self, name: str) -> Chain:
        """Empty if the budget has ended."""
        for log in self._logs:
            if (budget := log.state.budgets.get(name)) is not None:
                own = [Account(name, log, budget)]
                if not budget.parent:
                    return own
                parents = self.chain(budget.parent)
                return own + parents if parents else []
        return []

    def open(self, log: MobLog) -> str:
        """A budget for one piece of work from outside any run."""
        name = f"{log.mob_id}:{log.state.cursor + 1}"
        log.record(ev.BudgetOpened(name, model=self._logs[0].state.model))
        return name

    def limits(self, chain: Chain) -> Limits:
        return (chain[-1].budget.limits if chain else None) or self.default_limits

    def limits_of(self, name: str) -> Limits:
        return self.limits(self.chain(name))

    def stop_of(self, name: str) -> ev.BudgetStopped | None:
        chain = self.chain(name)
        for account in chain:
            if account.budget.stop is not None:
                return account.budget.stop
        return None if chain else ev.BudgetStopped(name, CANCEL_REQUESTED, "its run has ended")

    def stop(self, name: str, cause: str, reason: str) -> None:
        """End all work on this budget. The first cause stands, unless it lets turns finish."""
        chain = self.chain(name)
        if not chain:
            return
        own = chain[0]
        earlier = own.budget.stop
        if earlier is None or (earlier.cause == BUDGET_EXHAUSTED and cause != BUDGET_EXHAUSTED):
            own.log.record(ev.BudgetStopped(name, cause, reason))
            self.stopped.emit()

    def excuse_wait(self, name: str) -> None:
        for account in self.chain(name):
            account.log.record(ev.WaitExcused(account.name))

    def note_cut(self, name: str, limit: str, count: int = 1) -> None:
        """Keep, for the run's report, that a limit has refused or cut something."""
        if chain := self.chain(name):
            top = chain[-1]
            top.log.record(ev.LimitReached(top.name, limit, count))

    def refusal(self, name: str, limit: str, message: str, code: str) -> MobError:
        """The error with which a limit refuses something, once that is noted."""
        self.note_cut(name, limit)
        return MobError(message, code=code, limit=limit)

    def can_pay(self, chain: Chain) -> bool:
        """Whether another model call may start."""
        return self._why_spent(chain[-1].budget) is None

    def stop_if_spent(self, chain: Chain) -> None:
        top = chain[-1]
        if reason := self._why_spent(top.budget):
            self.stop(top.name, BUDGET_EXHAUSTED, reason)

    def _why_spent(self, budget: Budget) -> str | None:
        if self.meter is not None and (reason := self.meter.why_spent()):
            return reason
        return why_spent(budget, budget.limits or self.default_limits)

    def stop_for_tool_calls(self, name: str) -> None:
        if chain := self.chain(name):
            reason = "the run has no tool calls left (max_tool_calls)"
            self.stop(chain[-1].name, BUDGET_EXHAUSTED, reason)

    def tool_calls_left(self, chain: Chain) -> int:
        top = chain[-1].budget
        return max((top.limits or self.default_limits).max_tool_calls - top.tool_calls, 0)

    def charge(
        self,
        log: MobLog,
        identity: str,
        chain: Chain,
        usage: Usage,
        *,
        tool_calls: int,
        worked: bool,
    ) -> None:
        could_pay = self.can_pay(chain)
        own = chain[0]
        log.record(
            ev.UsageRecorded(
                agent_identity=identity,
                budget=own.name,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cached_tokens=usage.cached_tokens,
                reasoning_tokens=usage.reasoning_tokens,
                tool_calls=tool_calls,
                worked=worked,
                cost_usd=usage.cost_usd,
            )
        )
        not_yet_charged = chain[1:] if own.log is log else chain
        for account in not_yet_charged:
            if account.log.state.budgets.get(account.name) is account.budget:
                spender = identity if account.log is log else f"{log.mob_id}/{identity}"
                account.log.record(ev.UsageForwarded(spender, account.name, usage, tool_calls))
        if self.meter is not None:
            self.meter.count_call(usage)
        if could_pay and not self.can_pay(chain):
            self.spent.emit()

    def charge_helper(self, name: str, depth: int) -> None:
        """Count one more member, mob or run that an agent starts. Raises MobError."""
        chain = self.chain(name)
        limits = self.limits(chain)
        if max(depth, len(chain)) > limits.max_delegation_depth:
            message = (
                f"delegation may be {limits.max_delegation_depth} deep (max_delegation_depth); "
                "do this yourself"
            )
            raise self.refusal(name, "max_delegation_depth", message, "delegation_too_deep")
        if not chain or chain[-1].budget.helpers >= limits.max_helpers:
            message = (
                f"a run may start {limits.max_helpers} helpers (max_helpers); do this yourself"
            )
            raise self.refusal(name, "max_helpers", message, "too_many_helpers")
        top = chain[-1]
        top.log.record(ev.HelperCharged(top.name))

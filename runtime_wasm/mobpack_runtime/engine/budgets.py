"""Budgets. Every piece of work charges one, and all that it causes charges the same.

A mob and the mobs that its agents create share one `Budgets`, so nothing escapes its run's limits.
"""

from collections.abc import Callable

from msgspec import structs

from mobpack_runtime.engine.approvals import Approvals
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Usage
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Budget
from mobpack_runtime.team.definition.defaults import Budget as PackBudget

BUDGET_EXHAUSTED = "budget_exhausted"
CANCEL_REQUESTED = "cancel_requested"
CONCLUDED = "concluded"

# A budget and then its parents: the id of each, where it is recorded, and its state.
Chain = list[tuple[str, MobLog, Budget]]


def lowered(limits: Limits, pack: PackBudget) -> Limits:
    asked = {
        "max_tokens": pack.max_tokens,
        "max_tool_calls": pack.max_tool_calls,
        "max_seconds": pack.max_duration_secs,
    }
    lower = {k: min(v, getattr(limits, k)) for k, v in asked.items() if v is not None}
    return structs.replace(limits, **lower)


class Budgets:
    def __init__(self, limits: Limits) -> None:
        self.default_limits = limits
        self.logs: list[MobLog] = []
        self.approvals = Approvals(self.logs, self._excuse_wait)
        self.on_stop: list[Callable[[], None]] = []
        self.on_spent: list[Callable[[], None]] = []
        self.on_quiet: dict[str, Callable[[], None]] = {}

    def chain(self, name: str) -> Chain:
        """Empty if the budget has ended."""
        for log in self.logs:
            if (budget := log.state.budgets.get(name)) is not None:
                own = [(name, log, budget)]
                if not budget.parent:
                    return own
                parents = self.chain(budget.parent)
                return own + parents if parents else []
        return []

    def open(self, log: MobLog) -> str:
        name = f"{log.mob_id}:{log.state.cursor + 1}"
        log.record(ev.BudgetOpened(name, None, self.logs[0].state.model))
        return name

    def limits(self, chain: Chain) -> Limits:
        return (chain[-1][2].limits if chain else None) or self.default_limits

    def stop_of(self, name: str) -> ev.BudgetStopped | None:
        chain = self.chain(name)
        for _, _, budget in chain:
            if budget.stop is not None:
                return budget.stop
        return None if chain else ev.BudgetStopped(name, CANCEL_REQUESTED, "its run has ended")

    def stop(self, name: str, cause: str, reason: str) -> None:
        """End all work on this budget. The first cause stands, unless it lets turns finish."""
        for _, log, budget in self.chain(name)[:1]:
            if budget.stop is None or budget.stop.cause == BUDGET_EXHAUSTED != cause:
                log.record(ev.BudgetStopped(name, cause, reason))
                for listener in list(self.on_stop):
                    listener()

    def _excuse_wait(self, name: str) -> None:
        for each, log, _ in self.chain(name):
            log.record(ev.WaitExcused(each))

    def has_tokens(self, chain: Chain) -> bool:
        return chain[-1][2].tokens < self.limits(chain).max_tokens

    def stop_for_tokens(self, chain: Chain) -> None:
        limit = self.limits(chain).max_tokens
        self.stop(
            chain[-1][0],
            BUDGET_EXHAUSTED,
            f"the budget of {limit} tokens is spent ({chain[-1][2].tokens} used); it is the lower "
            "of the limit max_tokens and the pack's own budget",
        )

    def stop_for_tool_calls(self, name: str) -> None:
        for top, _, _ in self.chain(name)[-1:]:
            self.stop(top, BUDGET_EXHAUSTED, "the run has no tool calls left (max_tool_calls)")

    def tool_calls_left(self, chain: Chain) -> int:
        return max(self.limits(chain).max_tool_calls - chain[-1][2].tool_calls, 0)

    def charge(
        self, log: MobLog, identity: str, chain: Chain, usage: Usage, tool_calls: int, worked: bool
    ) -> None:
        had_tokens = self.has_tokens(chain)
        name, home, _ = chain[0]
        log.record(
            ev.UsageRecorded(
                identity,
                name,
                usage.input_tokens,
                usage.output_tokens,
                usage.cached_tokens,
                usage.reasoning_tokens,
                tool_calls,
                worked,
            )
        )
        for name, other, budget in chain[1:] if home is log else chain:
            if other.state.budgets.get(name) is budget:
                spender = identity if other is log else f"{log.mob_id}/{identity}"
                other.record(ev.UsageForwarded(spender, name, usage, tool_calls))
        if had_tokens and not self.has_tokens(chain):
            for listener in list(self.on_spent):
                listener()

    def check_helper(self, name: str, depth: int) -> None:
        """Whether one more member, mob or run may be started by an agent. Raises MobError."""
        chain = self.chain(name)
        limits = self.limits(chain)
        if max(depth, len(chain)) > limits.max_delegation_depth:
            raise MobError(
                f"delegation may be {limits.max_delegation_depth} deep (max_delegation_depth); "
                "do this yourself",
                code="delegation_too_deep",
            )
        if not chain or chain[-1][2].helpers >= limits.max_helpers:
            raise MobError(
                f"a run may start {limits.max_helpers} helpers (max_helpers); do this yourself",
                code="too_many_helpers",
            )

    def charge_helper(self, name: str) -> None:
        for top, log, _ in self.chain(name)[-1:]:
            log.record(ev.HelperCharged(top))

    def is_quiet(self, name: str) -> bool:
        return not any(name in log.state.open_work for log in self.logs)

    def work_ended(self, name: str) -> None:
        if name in self.on_quiet and self.is_quiet(name):
            self.on_quiet[name]()

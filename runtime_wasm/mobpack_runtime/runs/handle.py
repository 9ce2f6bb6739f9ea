"""A run that this process has just started or taken up, for the caller who sees it through."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import structs

from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.engine.content import check_text
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.runs.mob_runs import MobRuns
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.store.journal import storable

Approver = Callable[[Approval], bool | Decision | Awaitable[bool | Decision]]


async def decide(mob: MobContext, call_id: str, decision: Decision) -> None:
    """Let a waiting call run, or refuse it, and commit that. Raises MobpackError."""
    mob.require_open()
    check_text(decision.reason, mob.limits)
    approve = storable(decision.approve, bool, "approve")
    mob.approvals.decide(call_id, approve=approve, reason=decision.reason)
    await mob.log.journal.sync()


class RunHandle:
    """Methods raise MobpackError. Whoever asked for `events` closes them."""

    def __init__(self, mob: MobContext, run_id: str, events: Subscription | None) -> None:
        self._mob = mob
        self._runs = MobRuns.of(mob)
        self.run_id = run_id
        self.mob_id = mob.id
        self.events = events

    async def decide(self, call_id: str, decision: Decision) -> None:
        await decide(self._mob, call_id, decision)

    async def wait(self) -> RunReport:
        """Wait for the run's end, however long a person takes to decide on a call."""
        return await self._runs.wait(self.run_id)

    async def wait_or_park(self, approver: Approver | None = None) -> RunReport:
        """Wait for the run's end. With nobody to ask, stop once it needs a person's decision."""
        ending = asyncio.create_task(self.wait())
        attending = asyncio.create_task(
            self._mob.wait_parked() if approver is None else self._ask(approver)
        )
        try:
            await asyncio.wait([ending, attending], return_when=asyncio.FIRST_COMPLETED)
            if ending.done():
                return ending.result()
            attending.result()
            report = await self._runs.report(self.run_id)
            if report.ended_at is not None:
                return report
            return structs.replace(report, status="parked", approvals=self._mob.approvals.pending())
        finally:
            ending.cancel()
            attending.cancel()

    async def _ask(self, approver: Approver) -> None:
        pending = self._mob.approvals.pending
        while True:
            await self._mob.family.wait_until(pending)
            approval = pending()[0]
            answer = approver(approval)
            if isinstance(answer, Awaitable):
                answer = await answer
            if approval in pending():
                decision = answer if isinstance(answer, Decision) else Decision(answer is True)
                await self.decide(approval.call_id, decision)

"""A run that this process has just started or taken up, for the caller who sees it through."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import structs

from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.engine.content import check_text
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.questions import Question
from mobpack_runtime.runs.mob_runs import MobRuns
from mobpack_runtime.runs.reports import RunReport, with_what_waits
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.store.journal import storable

# Each is plain or async. EOFError means that nobody is there.
Approver = Callable[[Approval], bool | Decision | Awaitable[bool | Decision]]
Answerer = Callable[[Question], object]


async def decide(mob: MobContext, call_id: str, decision: Decision) -> None:
    """Let a waiting call run, or refuse it, and commit that. Raises MobpackError."""
    mob.require_open()
    check_text(decision.reason, mob.limits)
    approve = storable(decision.approve, bool, "approve")
    mob.approvals.decide(call_id, approve=approve, reason=decision.reason)
    await mob.log.journal.sync()


async def answer(mob: MobContext, question_id: str, value: object) -> None:
    """Answer a waiting question, and commit that. Raises MobpackError."""
    mob.require_open()
    mob.questions.answer(question_id, value)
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

    async def answer(self, question_id: str, value: object) -> None:
        await answer(self._mob, question_id, value)

    def questions(self) -> list[Question]:
        return self._mob.questions.pending()

    async def wait(self) -> RunReport:
        """Wait for the run's end, however long a person takes."""
        return await self._runs.wait(self.run_id)

    async def wait_or_park(
        self, approver: Approver | None = None, answerer: Answerer | None = None
    ) -> RunReport:
        """Wait for the run's end, or until it needs a person and there is no way to ask one."""
        ending = asyncio.create_task(self.wait())
        attending = asyncio.create_task(self._attend(approver, answerer))
        try:
            await asyncio.wait([ending, attending], return_when=asyncio.FIRST_COMPLETED)
            if ending.done():
                return ending.result()
            attending.result()
            report = await self._runs.report(self.run_id)
            if report.ended_at is not None:
                return report
            return with_what_waits(structs.replace(report, status="parked"), self._mob.family.logs)
        finally:
            ending.cancel()
            attending.cancel()

    async def _attend(self, approver: Approver | None, answerer: Answerer | None) -> None:
        """Ask about one thing at a time. Return once the run is parked on something else."""
        mob = self._mob

        def has_something_to_ask() -> bool:
            return bool((approver and mob.approvals.pending()) or (answerer and self.questions()))

        while True:
            await mob.family.wait_until(lambda: has_something_to_ask() or mob.is_parked())
            await mob.log.journal.sync()  # a turn that had just been answered goes on meanwhile
            if approver and (approvals := mob.approvals.pending()):
                try:
                    await self._ask_approval(approver, approvals[0])
                except EOFError:
                    approver = None
            elif answerer and (questions := self.questions()):
                try:
                    await self._ask_question(answerer, questions[0])
                except EOFError:
                    answerer = None
            elif mob.is_parked():
                return

    async def _ask_approval(self, approver: Approver, approval: Approval) -> None:
        said = approver(approval)
        if isinstance(said, Awaitable):
            said = await said
        if approval in self._mob.approvals.pending():
            decision = said if isinstance(said, Decision) else Decision(said is True)
            await self.decide(approval.call_id, decision)

    async def _ask_question(self, answerer: Answerer, question: Question) -> None:
        said = answerer(question)
        if isinstance(said, Awaitable):
            said = await said
        if question in self.questions():
            await self.answer(question.question_id, said)

"""Waiting for a person, which approvals and questions do in the same way."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from mobpack_runtime.countdown import time_limit
from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.engine.family import Family
from mobpack_runtime.state.events import ApprovalRequested, QuestionAsked
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import MobState
from mobpack_runtime.state.summaries import Awaited

Asked = ApprovalRequested | QuestionAsked


def unanswered(state: MobState) -> list[Asked]:
    approvals = [asked for asked, decided in state.approvals.values() if decided is None]
    questions = [asked for asked, answered in state.questions.values() if answered is None]
    return [*approvals, *questions]


def awaited_in(family: Iterable[MobLog]) -> Awaited | None:
    kinds = {type(asked) for log in family for asked in unanswered(log.state)}
    if ApprovalRequested in kinds:
        return "approval"
    return "answer" if kinds else None


async def stored_family(log: MobLog) -> list[MobLog]:
    """This mob and those below it, for a reader that does not drive them."""
    logs = [log]
    for each in logs:  # the list grows by each one's children
        for child in list(each.state.children):
            logs.append(await MobLog.open(log.journal, log.clock, child))
    return logs


class People:
    """One for a mob and its children."""

    def __init__(self, family: Family, budgets: Budgets) -> None:
        self.family = family
        self._budgets = budgets
        self._awaited: dict[str, asyncio.Event] = {}  # by the id of the call or question
        self._loop = asyncio.get_running_loop()
        self._seconds_waited = 0.0
        self._waiting_since = 0.0

    def are_awaited(self) -> bool:
        return any(unanswered(log.state) for log in self.family.logs)

    def working_time(self) -> float:
        """A clock that stands while anything awaits a person, for timing turns and runs."""
        now = self._waiting_since if self._awaited else self._loop.time()
        return now - self._seconds_waited

    async def wait(self, key: str, patience: float) -> None:
        """Until `heard` is called for this key, or `patience` seconds have passed."""
        if not self._awaited:
            self._waiting_since = self._loop.time()
        self._awaited[key] = asyncio.Event()
        self.family.changed()
        try:
            with suppress(TimeoutError):
                async with time_limit(patience):
                    await self._awaited[key].wait()
        finally:
            del self._awaited[key]
            if not self._awaited:
                self._seconds_waited += self._loop.time() - self._waiting_since

    def heard(self, log: MobLog, key: str, asked: Asked) -> None:
        """The person's word has just been recorded in `log`."""
        if asked.run_id:
            self._budgets.excuse_wait(asked.run_id)
        elif lead := log.state.members[asked.agent_identity].lead:
            self._budgets.excuse_wait(lead.budget)
        if key in self._awaited:
            self._awaited[key].set()

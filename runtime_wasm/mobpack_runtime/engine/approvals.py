"""Tool calls that wait, durably, for a person's decision."""

import asyncio
from contextlib import suppress

from msgspec import Struct

from mobpack_runtime.countdown import time_limit
from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.engine.family import Family
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import ToolCall
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog


class Approval(Struct, frozen=True):
    call_id: str
    identity: str
    tool: str
    arguments: str  # JSON


class Decision(Struct, frozen=True):
    """What a person says of a call. The member is told the reason for a denial."""

    approve: bool
    reason: str = ""


def pending_approvals(log: MobLog) -> list[Approval]:
    return [
        Approval(asked.call_id, asked.agent_identity, asked.tool, asked.arguments)
        for asked, decided in log.state.approvals.values()
        if decided is None
    ]


async def stored_approvals(log: MobLog) -> list[Approval]:
    """This mob's and its children's, for a reader that does not drive them."""
    found = pending_approvals(log)
    for child in list(log.state.children):
        found += await stored_approvals(await MobLog.open(log.journal, log.clock, child))
    return found


class Approvals:
    """One for a mob and its children, so that a decision can be given to any of them."""

    def __init__(self, family: Family, budgets: Budgets) -> None:
        self._family = family
        self._budgets = budgets
        self._undecided: dict[str, asyncio.Event] = {}  # by call id
        self._loop = asyncio.get_running_loop()
        self._seconds_waited = 0.0
        self._waiting_since = 0.0

    def working_time(self) -> float:
        """A clock that stands while any call awaits a person, for timing turns and runs."""
        now = self._waiting_since if self._undecided else self._loop.time()
        return now - self._seconds_waited

    def pending(self) -> list[Approval]:
        return [approval for log in self._family.logs for approval in pending_approvals(log)]

    async def ask(
        self, log: MobLog, identity: str, call_id: str, call: ToolCall, patience: float
    ) -> ev.ApprovalDecided:
        """A call that nobody decides on within `patience` seconds is denied."""
        approvals = log.state.approvals
        if call_id not in approvals:
            log.record(ev.ApprovalRequested(identity, call_id, call.name, call.arguments))
        _, decided = approvals[call_id]
        if decided is None:
            await self._wait_for_decision(call_id, patience)
            _, decided = approvals[call_id]
        return decided or self.decide(call_id, approve=False, reason="nobody decided in time")

    async def _wait_for_decision(self, call_id: str, patience: float) -> None:
        if not self._undecided:
            self._waiting_since = self._loop.time()
        self._undecided[call_id] = asyncio.Event()
        self._family.changed()
        try:
            with suppress(TimeoutError):
                async with time_limit(patience):
                    await self._undecided[call_id].wait()
        finally:
            del self._undecided[call_id]
            if not self._undecided:
                self._seconds_waited += self._loop.time() - self._waiting_since

    def decide(self, call_id: str, *, approve: bool, reason: str) -> ev.ApprovalDecided:
        """Repeating a decision does nothing. Raises MobError."""
        for log in self._family.logs:
            asked, decided = log.state.approvals.get(call_id, (None, None))
            if decided is not None and decided.approved == approve:
                return decided
            if asked is not None and decided is None:
                decided = ev.ApprovalDecided(asked.agent_identity, call_id, approve, reason)
                log.record(decided)
                if lead := log.state.members[asked.agent_identity].lead:
                    self._budgets.excuse_wait(lead.budget)
                if call_id in self._undecided:
                    self._undecided[call_id].set()
                return decided
        waiting = ", ".join(approval.call_id for approval in self.pending()) or "none"
        raise MobError(
            f"no call {call_id!a} awaits approval; these do: {waiting}", code="approval_not_found"
        )

"""Tool calls that wait, durably, for a person's decision."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import ToolCall
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog


class Approval(Struct, frozen=True):
    call_id: str
    identity: str
    tool: str
    arguments: str  # JSON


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

    def __init__(self, logs: list[MobLog], on_decided: Callable[[str], None]) -> None:
        """`on_decided` gets the budget of the turn that has waited."""
        self._on_decided = on_decided
        self._logs = logs
        self._decided: dict[str, asyncio.Event] = {}
        self._loop = asyncio.get_running_loop()
        self._waited = self._waiting_since = 0.0

    def working_time(self) -> float:
        """A clock that stands while any call awaits a person, for timing turns."""
        return (self._waiting_since if self._decided else self._loop.time()) - self._waited

    def pending(self) -> list[Approval]:
        return [approval for log in self._logs for approval in pending_approvals(log)]

    async def ask(
        self, log: MobLog, identity: str, call_id: str, call: ToolCall, patience: float
    ) -> ev.ApprovalDecided:
        """A call that nobody decides on within `patience` seconds is denied."""
        approvals = log.state.approvals
        if call_id not in approvals:
            log.record(ev.ApprovalRequested(identity, call_id, call.name, call.arguments))
        if approvals[call_id][1] is None:
            if not self._decided:
                self._waiting_since = self._loop.time()
            self._decided[call_id] = asyncio.Event()
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        await self._decided[call_id].wait()
            finally:
                del self._decided[call_id]
                if not self._decided:
                    self._waited += self._loop.time() - self._waiting_since
        decided = approvals[call_id][1]
        return decided or self.decide(call_id, False, "nobody decided in time")

    def decide(self, call_id: str, approve: bool, reason: str) -> ev.ApprovalDecided:
        """Repeating a decision does nothing. Raises MobError."""
        for log in self._logs:
            asked, decided = log.state.approvals.get(call_id, (None, None))
            if decided is not None and decided.approved == approve:
                return decided
            if asked is not None and decided is None:
                decided = ev.ApprovalDecided(asked.agent_identity, call_id, approve, reason)
                log.record(decided)
                if lead := log.state.members[asked.agent_identity].lead:
                    self._on_decided(lead.budget)
                if call_id in self._decided:
                    self._decided[call_id].set()
                return decided
        waiting = ", ".join(approval.call_id for approval in self.pending()) or "none"
        raise MobError(
            f"no call {call_id!a} awaits approval; these do: {waiting}", code="approval_not_found"
        )

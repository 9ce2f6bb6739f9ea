"""Tool calls that wait, durably, for a person's decision."""

from collections.abc import Iterable

from msgspec import Struct

from mobpack_runtime.engine.people import People
from mobpack_runtime.errors import MobError
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog


class Approval(Struct, frozen=True):
    """A tool call that waits for a person."""

    call_id: str
    identity: str  # a member's, or the id of a code step
    tool: str
    arguments: str  # JSON


class Decision(Struct, frozen=True):
    """What a person says of a call. The member is told the reason for a denial."""

    approve: bool
    reason: str = ""


def pending_approvals(logs: Iterable[MobLog]) -> list[Approval]:
    return [
        Approval(asked.call_id, asked.agent_identity, asked.tool, asked.arguments)
        for log in logs
        for asked, decided in log.state.approvals.values()
        if decided is None
    ]


class Approvals:
    """A decision can be given to any mob of the family."""

    def __init__(self, people: People) -> None:
        self._people = people
        self._logs = people.family.logs

    def pending(self) -> list[Approval]:
        return pending_approvals(self._logs)

    async def ask(
        self, log: MobLog, request: ev.ApprovalRequested, patience: float
    ) -> ev.ApprovalDecided:
        """A call that nobody decides on within `patience` seconds is denied."""
        approvals = log.state.approvals
        call_id = request.call_id
        if call_id not in approvals:
            log.record(request)
        _, decided = approvals[call_id]
        if decided is None:
            await self._people.wait(call_id, patience)
            _, decided = approvals[call_id]
        return decided or self.decide(call_id, approve=False, reason="nobody decided in time")

    def decide(self, call_id: str, *, approve: bool, reason: str) -> ev.ApprovalDecided:
        """Repeating a decision does nothing. Raises MobError."""
        for log in self._logs:
            asked, decided = log.state.approvals.get(call_id, (None, None))
            if decided is not None and decided.approved == approve:
                return decided
            if asked is not None and decided is None:
                decided = ev.ApprovalDecided(asked.agent_identity, call_id, approve, reason)
                log.record(decided)
                self._people.heard(log, call_id, asked)
                return decided
        waiting = ", ".join(approval.call_id for approval in self.pending()) or "none"
        raise MobError(
            f"no call {call_id!a} awaits approval; these do: {waiting}", code="approval_not_found"
        )

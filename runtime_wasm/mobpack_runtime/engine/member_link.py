"""The mob's end of a running turn."""

from collections.abc import Sequence

from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.agent.toolbox import Toolbox
from mobpack_runtime.engine.agents import PEER_TOOLS
from mobpack_runtime.engine.approvals import Approvals
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, Budgets
from mobpack_runtime.engine.family import Family
from mobpack_runtime.messages import Message, ToolCall, ToolResult, Usage
from mobpack_runtime.providers.model import DeltaKind
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import Feed
from mobpack_runtime.state.mob_state import Member

_DELTA_EVENTS = {"text": "text_delta", "reasoning": "reasoning_delta", "restart": "reply_restarted"}


class MemberLink:
    """The `TurnLink` of a member's turn."""

    def __init__(
        self,
        member: Member,
        budget: str,
        toolbox: Toolbox,
        *,
        family: Family,
        budgets: Budgets,
        approvals: Approvals,
        feed: Feed,
    ) -> None:
        self._member = member
        self._identity = member.spawn.agent_identity
        self._budget = budget
        self._toolbox = toolbox
        self._family = family
        self._budgets = budgets
        self._approvals = approvals
        self._feed = feed
        self.chain = budgets.chain(budget)
        # A model call that has shown nothing yet, and may still be waiting for its provider.
        self.unanswered = False
        self.is_waiting = False
        self.timed_out = False

    def halted(self) -> TurnStatus | None:
        if self._member.canceling or self._member.retiring or not self.chain:
            return "canceled"
        if self.timed_out:
            return "timed_out"
        for account in self.chain:
            if (stop := account.budget.stop) is not None:
                return "budget_exhausted" if stop.cause == BUDGET_EXHAUSTED else "canceled"
        return None

    def admit_call(self) -> TurnStatus | None:
        if self.chain:
            self._budgets.stop_if_spent(self.chain)
        status = self.halted()
        self.unanswered = status is None
        return status

    async def boundary(self, listening: bool) -> Sequence[Message]:
        log = self._feed.log
        while self._member.steers and listening and not self.halted():
            joining = self._joining()
            messages = await log.messages.fetch([work.message for work in joining])
            if joining == self._joining():  # else the queue changed during the read
                for work in joining:
                    log.record(ev.WorkJoined(self._identity, work.work_ref))
                return messages
        return ()

    def _joining(self) -> list[ev.WorkQueued]:
        """A peer's steer takes that peer's earlier messages along, to keep them in order."""
        joining = []
        senders = set()
        for work in reversed(self._member.queue.values()):
            if work.steer or (work.peer and work.peer.sender in senders):
                joining.append(work)
                if work.peer:
                    senders.add(work.peer.sender)
        return joining[::-1]

    def tool_calls_left(self) -> int:
        return self._budgets.tool_calls_left(self.chain) if self.chain else 0

    def spend(self, usage: Usage, calls: Sequence[ToolCall]) -> None:
        self.unanswered = False
        allowed = 0
        worked = False
        if calls:
            allowed = min(len(calls), self._budgets.tool_calls_left(self.chain))
            worked = any(call.name not in PEER_TOOLS and self._could_run(call) for call in calls)
        self._budgets.charge(
            self._feed.log, self._identity, self.chain, usage, tool_calls=allowed, worked=worked
        )
        if allowed < len(calls):
            self._budgets.note_cut(self._budget, "max_tool_calls", len(calls) - allowed)

    def calls_allowed(self) -> int:
        return self._member.calls_allowed

    def _could_run(self, call: ToolCall) -> bool:
        """A host has tools of its own, and leaves out the name of a call that it refused."""
        return bool(call.name) if self._member.spawn.host else call.name in self._toolbox.permitted

    async def approval(self, key: str, call: ToolCall) -> str | None:
        patience = self._budgets.limits(self.chain).approval_seconds
        request = ev.ApprovalRequested(self._identity, key, call.name, call.arguments)
        decided = await self._approvals.ask(self._feed.log, request, patience)
        return None if decided.approved else decided.reason

    def waiting(self, is_waiting: bool) -> None:
        self.is_waiting = is_waiting
        if is_waiting:
            self._family.changed()

    def delta(self, kind: DeltaKind, text: str) -> None:
        self.unanswered = kind == "restart"
        if self._feed.subscriptions:
            self.announce(_DELTA_EVENTS[kind], delta=text)

    def message(self, message: Message) -> None:
        if message.role == "tool":
            self._note_cut_results(message)
        if self._feed.subscriptions:
            self.announce("message", message=Message(message.role, message.blocks))

    def announce(self, kind: str, **fields: object) -> None:
        """Work on an item is marked, so that a view can leave out thousands of replies."""
        if self._member.spawn.serves_map:
            if kind != "reply_restarted" and not self._feed.shows_item_work():
                return
            fields["serves_map"] = True
        self._feed.announce({"type": kind, "identity": self._identity, **fields})

    def _note_cut_results(self, message: Message) -> None:
        """A result that was cut is longer than the limit, by the note that says so."""
        most = self._budgets.limits(self.chain).max_tool_result_chars
        for block in message.blocks:
            if type(block) is ToolResult and len(block.content) > most and not block.is_error:
                self._budgets.note_cut(self._budget, "max_tool_result_chars")

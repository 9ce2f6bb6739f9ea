"""Taking one turn: its request, its link to the mob, its time limit and its span."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from mobpack_runtime.agent.service import SessionService, TurnResult
from mobpack_runtime.countdown import Countdown, Ticker
from mobpack_runtime.engine.approvals import Approvals
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, Budgets
from mobpack_runtime.engine.member_link import MemberLink
from mobpack_runtime.engine.people import People
from mobpack_runtime.engine.revival import LiveAgents
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.engine.turns import TurnPlanner, traced_turn
from mobpack_runtime.ports import Span
from mobpack_runtime.providers.model import UNKNOWN_PRICE
from mobpack_runtime.state.feed import Feed
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.tasks import BackgroundTasks

if TYPE_CHECKING:
    from mobpack_runtime.files.calls import RunFiles


class TurnRunner:
    def __init__(
        self,
        *,
        setup: MobSetup,
        feed: Feed,
        people: People,
        budgets: Budgets,
        approvals: Approvals,
        sessions: SessionService,
        agents: LiveAgents,
        planner: TurnPlanner,
        background: BackgroundTasks,
        files_of: Callable[[str], "RunFiles"],
    ) -> None:
        self._adapter = setup.hooks.runtime_adapter
        self._tracer = setup.tracer
        self._feed = feed
        self._people = people
        self._budgets = budgets
        self._approvals = approvals
        self._sessions = sessions
        self._agents = agents
        self._background = background
        self._files_of = files_of
        self.planner = planner
        self.ticker = Ticker()
        self.links: dict[str, MemberLink] = {}  # of the turns under way, by identity
        self.spans: dict[str, Span] = {}  # the parent of a turn's span, by work ref or budget

    async def take_turn(self, member: Member) -> TurnResult:
        """Cancelling this suspends the turn without ending it."""
        identity = member.spawn.agent_identity
        lead = member.lead
        assert lead is not None
        request = await self.planner.request(member, await self._agents.revive(member))
        request.files = partial(self._files_of, lead.budget)
        link = self.links[identity] = MemberLink(
            member,
            lead.budget,
            request.toolbox,
            family=self._people.family,
            budgets=self._budgets,
            approvals=self._approvals,
            feed=self._feed,
        )
        if self._feed.subscriptions:
            link.announce("turn_started")
        timeout_ms = lead.options.timeout_ms if lead.options else None
        seconds = request.limits.max_seconds if timeout_ms is None else timeout_ms / 1000
        time_out = partial(self._time_out, member, link)
        countdown = Countdown(
            seconds, time_out, clock=self._people.working_time, ticker=self.ticker
        )
        try:
            adapted = link if self._adapter is None else self._adapter(identity, link)
            running: Awaitable[TurnResult] = self._sessions.run_turn(request, adapted)
            if self._tracer is not None:
                parent = self.spans.get(lead.work_ref) or self.spans.get(lead.budget)
                running = traced_turn(self._tracer, member.spawn, request, parent, running)
            result = await running
        finally:
            countdown.cancel()
            del self.links[identity]
        if result.code == UNKNOWN_PRICE and link.chain:  # other steps would only spend in vain
            self._budgets.stop(link.chain[-1].name, BUDGET_EXHAUSTED, result.error)
        if result.status == "timed_out":
            return TurnResult("timed_out", result.reply, f"no answer within {seconds:g} s")
        return result

    def interrupt(self, member: Member) -> None:
        """End the member's turn at once, even mid-stream."""
        session_id = member.spawn.session_id
        self._background.start(self._sessions.interrupt(session_id, str(member.turn_id)))

    def interrupt_unpaid_calls(self) -> None:
        """Calls that wait for a provider's turn must not start once their budget is spent."""
        for identity, link in list(self.links.items()):
            if link.unanswered and link.admit_call():
                self.interrupt(self._feed.log.state.members[identity])

    def _time_out(self, member: Member, link: MemberLink) -> None:
        link.timed_out = True
        self.interrupt(member)

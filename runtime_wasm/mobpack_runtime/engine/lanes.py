"""Work lanes: each member's queue, and the task that works through it.

The queue is part of the mob's state. A lane's task exists only while there is something to do, so
an idle member costs no more than its record. Nothing here waits for a commit: the session does
before a model call, and the mob before it answers a caller.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence

from mobpack_runtime.agent.service import SessionService, TurnLink, TurnResult
from mobpack_runtime.engine.agents import Agent
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, Budgets
from mobpack_runtime.engine.turn_link import Link
from mobpack_runtime.engine.turns import TurnPlanner, traced_turn
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits.runs import MAX_ACTIVE_TURNS, POLL_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.ports import Span, Tracer
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import Feed
from mobpack_runtime.state.mob_state import Member

Watcher = Callable[[ev.WorkFinished, Message | None], None]

_KICKOFF_PHASES = {"completed": "started", "canceled": "cancelled"}
_TIMER_SLACK = 0.002  # a timer may fire this early


class Lanes:
    # Set by the roster and the identity plane, which are built on top of the lanes.
    agent_of: Callable[[Member], Awaitable[Agent]]
    after_durable_turn: Callable[[Member], Awaitable[None]]
    embody_soon: Callable[[str], bool]

    def __init__(
        self,
        feed: Feed,
        budgets: Budgets,
        sessions: SessionService,
        planner: TurnPlanner,
        adapter: Callable[[str, TurnLink], TurnLink] | None,
        tracer: Tracer | None,
    ) -> None:
        self._feed = feed
        self._log = feed.log
        self._members = feed.log.state.members
        self._budgets = budgets
        self._sessions = sessions
        self._planner = planner
        self._adapter = adapter
        self._tracer = tracer
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._waiting_for_room: OrderedDict[str, None] = OrderedDict()
        self._links: dict[str, Link] = {}
        self._watchers: dict[str, list[Watcher]] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self.active = False
        self.leased: set[str] = set()  # the durable members that may serve
        self.spans: dict[str, Span] = {}  # the parent of a turn's span, by work ref or budget

    def submit(
        self,
        member: Member,
        message: int,
        kind: ev.WorkKind,
        budget: str,
        *,
        work_ref: str = "",
        steer: bool = False,
        peer: ev.PeerNote | None = None,
        options: ev.TurnOptions | None = None,
    ) -> str:
        """Queue a stored message and return the item's ref. Call `check_room` first."""
        identity, log = member.spawn.agent_identity, self._log
        work_ref = work_ref or f"w:{log.state.cursor + 1}"
        work = ev.WorkQueued(identity, work_ref, kind, message, budget, steer, peer, options)
        log.record(work)
        if kind == "kickoff":
            log.record(ev.KickoffUpdated(identity, "pending"))
        if not member.holds(work):
            self.wake(member)
        return work_ref

    def check_room(self, member: Member, chars: int = 0) -> None:
        """Raises MobError if the member cannot take one more message of that length."""
        identity, limits = member.spawn.agent_identity, self._budgets.default_limits
        if member.retiring:
            raise MobError(f"'{identity}' is retiring", code="member_retiring")
        if member.spawn.durable and identity not in self.leased and not self.embody_soon(identity):
            raise MobError(f"this host holds no lease on '{identity}'", code="lease_lost")
        if len(member.queue) >= limits.max_queued:
            raise MobError(
                f"'{identity}' has {limits.max_queued} messages waiting (max_queued)",
                code="queue_full",
            )
        if chars > limits.max_message_chars:
            raise MobError(
                f"a message may have {limits.max_message_chars} characters (max_message_chars), "
                f"not {chars}",
                code="message_too_large",
            )

    def watch(self, work_ref: str, watcher: Watcher) -> None:
        """Call `watcher` when the item ends, within the commit that records its end."""
        self._watchers.setdefault(work_ref, []).append(watcher)

    def outcome(self, work_ref: str) -> "asyncio.Future[ev.WorkFinished]":
        """The end of an item that is queued, under way or remembered."""
        future: asyncio.Future[ev.WorkFinished] = self._loop.create_future()

        def resolve(ended: ev.WorkFinished, _: Message | None) -> None:
            if not future.done():
                future.set_result(ended)

        def forget(_: object) -> None:
            if resolve in self._watchers.get(work_ref, ()):
                self._watchers[work_ref].remove(resolve)

        if ended := self._log.state.outcomes.get(work_ref):
            future.set_result(ended)
        else:
            self.watch(work_ref, resolve)
            future.add_done_callback(forget)
        return future

    def holder_of(self, work_ref: str) -> Member | None:
        for member in self._members.values():
            if work_ref in member.queue or any(w.work_ref == work_ref for w in member.turn):
                return member
        return None

    def wake(self, member: Member) -> None:
        identity = member.spawn.agent_identity
        if identity in self._tasks or not (member.queue or member.turn):
            return
        serving = self.active and (not member.spawn.durable or identity in self.leased)
        # A helper never waits for room, because its parent holds a place while waiting for it.
        has_room = len(self._tasks) < MAX_ACTIVE_TURNS or member.spawn.lineage
        if member.retiring or (serving and has_room):
            self._tasks[identity] = self._loop.create_task(self._drive(member))
        elif serving:
            self._waiting_for_room[identity] = None

    def activate(self) -> None:
        self.active = True
        self.drop_stopped_work()
        for member in self._members.values():
            self.wake(member)

    async def suspend(self, identities: Sequence[str] | None = None) -> None:
        """Stop working without ending any turn, as a crash would. By default, everywhere."""
        if identities is None:
            self.active = False
        names = list(self._tasks) if identities is None else identities
        here = asyncio.current_task()
        tasks = {n: task for n in names if (task := self._tasks.get(n)) and task is not here}
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for name, task in tasks.items():
            if self._tasks.get(name) is task:  # it was cancelled before its first step
                del self._tasks[name]

    def only_waiting(self) -> bool:
        """Whether every turn under way does nothing but wait for a person or another member."""
        return len(self._links) == len(self._tasks) and all(
            link.is_waiting for link in self._links.values()
        )

    async def settled(self, member: Member, timeout: float) -> bool:
        """Wait until the member's lane is idle, and say whether it is."""
        if task := self._tasks.get(member.spawn.agent_identity):
            await asyncio.wait([task], timeout=timeout)
        return member.spawn.agent_identity not in self._tasks

    def drop(self, member: Member, work: ev.WorkQueued, reason: str) -> None:
        self._log.record(ev.WorkDropped(work.agent_identity, work.work_ref, reason))
        self._ended([work], ev.WorkFinished(work.agent_identity, "canceled", 0, reason), None)

    def drop_queue(self, member: Member, reason: str, *, keep_peers: bool = False) -> None:
        for work in list(member.queue.values()):
            if work.work_ref in member.queue and not (keep_peers and work.kind == "peer"):
                self.drop(member, work, reason)

    def cancel_turn(self, member: Member, *, hard: bool) -> bool:
        """End the turn under way at its next boundary, or at once. False if there is none."""
        if not member.turn:
            return False
        if not member.canceling:
            self._log.record(ev.WorkCanceling(member.spawn.agent_identity))
        if hard:
            self.interrupt(member)
        return True

    def interrupt(self, member: Member) -> None:
        self.in_background(self._sessions.interrupt(member.spawn.session_id, str(member.turn_id)))

    def in_background(self, chore: Awaitable[object]) -> None:
        async def run() -> None:
            try:
                await chore
            except MobpackError:
                return  # what it left undone shows in the mob's state

        task = self._loop.create_task(run())
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    async def end_chores(self) -> None:
        chores = self._chores - {asyncio.current_task()}
        await asyncio.sleep(0)  # a task that never started would leave its awaitable unawaited
        for chore in chores:
            chore.cancel()
        await asyncio.gather(*chores, return_exceptions=True)

    def drop_stopped_work(self) -> None:
        for member in [m for m in self._members.values() if m.queue or m.turn]:
            for work in list(member.queue.values()):
                outlives_its_run = member.holds(work) and not self._budgets.chain(work.budget)
                stop = None if outlives_its_run else self._budgets.stop_of(work.budget)
                if stop and work.work_ref in member.queue:
                    self.drop(member, work, stop.reason)
            # A spent budget lets the replies that are on their way arrive.
            stop = self._budgets.stop_of(member.lead.budget) if member.lead else None
            if stop and stop.cause != BUDGET_EXHAUSTED:
                self.interrupt(member)

    def interrupt_unpaid_calls(self) -> None:
        """Calls that wait for a provider's turn must not start once their budget is spent."""
        for identity, link in list(self._links.items()):
            if link.unanswered and link.admit_call():
                self.interrupt(self._members[identity])

    async def _drive(self, member: Member) -> None:
        identity = member.spawn.agent_identity
        try:
            while member.turn or self._start_turn(member):
                try:
                    result = await self._take_turn(member)
                except Exception as error:
                    if self._log.journal.failure is not None:
                        return
                    known = isinstance(error, MobpackError)
                    result = TurnResult("failed", None, str(error) if known else repr(error))
                self._finish_turn(member, result)
                if member.spawn.durable:
                    await self.after_durable_turn(member)
                    if identity not in self.leased and not member.retiring:
                        return
        finally:
            del self._tasks[identity]
            while self._waiting_for_room and len(self._tasks) < MAX_ACTIVE_TURNS:
                if waiting := self._members.get(self._waiting_for_room.popitem(last=False)[0]):
                    self.wake(waiting)

    def _start_turn(self, member: Member) -> bool:
        refs = []
        for work in member.queue.values():
            refs.append(work.work_ref)
            if not member.retiring and not member.holds(work):
                break
        else:
            # A retiring member hears all that is left in one last turn, which calls no model.
            if not (member.retiring and refs):
                return False
        self._log.record(
            ev.WorkStarted(work.agent_identity, tuple(refs), self._planner.news(member))
        )
        if work.kind == "kickoff":
            self._log.record(ev.KickoffUpdated(work.agent_identity, "starting"))
        return True

    async def _take_turn(self, member: Member) -> TurnResult:
        identity, lead = member.spawn.agent_identity, member.lead
        assert lead is not None
        request = await self._planner.request(member, await self.agent_of(member))
        link = self._links[identity] = Link(
            member, lead.budget, request.toolbox, self._budgets, self._feed
        )
        if self._feed.subscriptions:
            self._feed.announce({"type": "turn_started", "identity": identity})
        timeout_ms = lead.options.timeout_ms if lead.options else None
        seconds = request.limits.max_seconds if timeout_ms is None else timeout_ms / 1000
        deadline = self._budgets.approvals.working_time() + seconds
        link.timer = self._loop.call_later(seconds, self._time_out, member, link, deadline)
        try:
            adapted = link if self._adapter is None else self._adapter(identity, link)
            running: Awaitable[TurnResult] = self._sessions.run_turn(request, adapted)
            if self._tracer is not None:
                parent = self.spans.get(lead.work_ref) or self.spans.get(lead.budget)
                running = traced_turn(self._tracer, member.spawn, request, parent, running)
            result = await running
        finally:
            link.timer.cancel()
            del self._links[identity]
        if result.status == "timed_out":
            return TurnResult("timed_out", result.reply, f"no answer within {seconds:g} s")
        return result

    def _time_out(self, member: Member, link: Link, deadline: float) -> None:
        left = deadline - self._budgets.approvals.working_time()
        if left > _TIMER_SLACK:
            wait = max(left, POLL_SECONDS)
            link.timer = self._loop.call_later(wait, self._time_out, member, link, deadline)
        else:
            link.timed_out = True
            self.interrupt(member)

    def _finish_turn(self, member: Member, result: TurnResult) -> None:
        works, log = member.turn, self._log
        reply = log.messages.number(result.reply) if result.reply else 0
        ended = ev.WorkFinished(member.spawn.agent_identity, result.status, reply, result.error)
        lead = member.lead
        log.record(ended)
        if result.status == "budget_exhausted" and lead:  # for tokens, it has stopped already
            self._budgets.stop_for_tool_calls(lead.budget)
        if result.error and lead and lead.peer:
            self._tell_sender(lead, lead.peer, result.error)
        self._ended(works, ended, result.reply)

    def _tell_sender(self, work: ev.WorkQueued, note: ev.PeerNote, error: str) -> None:
        """Otherwise the sender would take silence for work in progress."""
        sender = self._members.get(note.sender)
        if sender is None or sender.retiring or self._budgets.stop_of(work.budget):
            return
        text = f"[Notice] {work.agent_identity} could not handle your message: {error}"
        notice = self._log.messages.keep(Message.user(text))
        self.submit(
            sender, notice, "peer", work.budget, peer=ev.PeerNote("", note.hops, note.chain)
        )

    def _ended(
        self, works: Sequence[ev.WorkQueued], ended: ev.WorkFinished, reply: Message | None
    ) -> None:
        for work in works:
            if work.kind == "kickoff":
                phase = _KICKOFF_PHASES.get(ended.status, "failed")
                self._log.record(ev.KickoffUpdated(work.agent_identity, phase))
            if self.spans:
                self.spans.pop(work.work_ref, None)
            for watcher in self._watchers.pop(work.work_ref, ()):
                watcher(ended, reply)
        for work in works:
            self._budgets.work_ended(work.budget)

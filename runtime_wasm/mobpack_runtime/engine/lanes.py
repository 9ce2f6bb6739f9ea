"""Work lanes: each member's queue, and working through it.

The queue is part of the mob's state, and `admit` is the one way into it. Nothing here waits for a
commit: the session does before a model call, and the mob before it answers a caller.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from mobpack_runtime.agent.service import TurnResult
from mobpack_runtime.engine import notices
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, Budgets
from mobpack_runtime.engine.directory import is_delegate
from mobpack_runtime.engine.family import Family
from mobpack_runtime.engine.lane_tasks import LaneTasks
from mobpack_runtime.engine.leases import Leases
from mobpack_runtime.engine.people import unanswered
from mobpack_runtime.engine.turn_runner import TurnRunner
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits.runs import MAX_ACTIVE_TURNS
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member

Watcher = Callable[[ev.WorkFinished, Message | None], None]

_KICKOFF_PHASES = {"completed": "started", "canceled": "cancelled"}


class Lanes:
    def __init__(
        self,
        *,
        log: MobLog,
        family: Family,
        budgets: Budgets,
        leases: Leases,
        tasks: LaneTasks,
        turns: TurnRunner,
    ) -> None:
        self._log = log
        self._members = log.state.members
        self._family = family
        self._budgets = budgets
        self._leases = leases
        self._lane_tasks = tasks
        self._tasks = tasks.by_identity
        self._turns = turns
        self._loop = asyncio.get_running_loop()
        self._waiting_for_room: OrderedDict[str, None] = OrderedDict()
        self._watchers: dict[str, list[Watcher]] = {}
        self.active = False

    # Giving work

    def admit(
        self,
        member: Member,
        message: Message | int,
        kind: ev.WorkKind,
        budget: str = "",
        *,
        work_ref: str = "",
        steer: bool = False,
        peer: ev.PeerNote | None = None,
        options: ev.TurnOptions | None = None,
    ) -> str:
        """Queue a message, or a stored one by its number, and return the item's ref.

        Without a `budget` the work gets one of its own. Raises MobError, having changed nothing.
        """
        is_notice = peer is not None and not peer.sender
        if kind != "kickoff" and not is_notice:  # the runtime's own messages are never refused
            self.check_room(member, budget)
        log = self._log
        identity = member.spawn.agent_identity
        number = message if isinstance(message, int) else log.messages.keep(message)
        budget = budget or self._budgets.open(log)
        work = ev.WorkQueued(
            agent_identity=identity,
            work_ref=work_ref or f"w:{log.state.cursor + 1}",
            kind=kind,
            message=number,
            budget=budget,
            steer=steer,
            peer=peer,
            options=options,
        )
        log.record(work)
        if kind == "kickoff":
            log.record(ev.KickoffUpdated(identity, "pending"))
        if not member.holds(work):
            self.wake(member)
        return work.work_ref

    def check_room(self, member: Member, budget: str = "", chars: int = 0) -> None:
        """Raises MobError as `admit` would, for a caller that must know before it stores more."""
        identity = member.spawn.agent_identity
        limits = self._budgets.default_limits
        if member.retiring:
            raise MobError(f"'{identity}' is retiring", code="member_retiring")
        if member.spawn.durable and not self._leases.hold_or_ask_for(identity):
            raise MobError(f"this host holds no lease on '{identity}'", code="lease_lost")
        if len(member.queue) >= limits.max_queued:
            message = f"'{identity}' has {limits.max_queued} messages waiting (max_queued)"
            raise self._budgets.refusal(budget, "max_queued", message, "queue_full")
        if chars > limits.max_message_chars:
            message = (
                f"a message may have {limits.max_message_chars} characters (max_message_chars), "
                f"not {chars}"
            )
            raise self._budgets.refusal(budget, "max_message_chars", message, "message_too_large")

    # Following work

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

    def only_waiting(self) -> bool:
        """Whether every turn under way does nothing but wait for a person or for its helper."""
        links = self._turns.links
        if len(links) != len(self._tasks) or not all(link.is_waiting for link in links.values()):
            return False
        # A turn says that it waits until it next runs, which is after its wait has ended.
        have_cause = {asked.agent_identity for asked in unanswered(self._log.state)}
        for identity in links:
            member = self._members[identity]
            if member.spawn.lineage and is_delegate(member):
                have_cause.add(member.spawn.lineage.parent)
        return links.keys() <= have_cause

    # Stopping work

    def drop(self, member: Member, works: Iterable[ev.WorkQueued], reason: str) -> None:
        """Take items out of the queue, and tell the peers who wait for an answer to them."""
        dropped = []
        for work in list(works):
            if work.work_ref in member.queue:
                self._log.record(ev.WorkDropped(work.agent_identity, work.work_ref, reason))
                dropped.append(work)
        self._deliver(notices.of_stopped_work(member, dropped, was_read=False))
        self._ended(dropped, ev.WorkFinished(member.spawn.agent_identity, "canceled", 0, reason))

    def cancel_turn(self, member: Member, *, hard: bool) -> bool:
        """End the turn under way at its next boundary, or at once. False if there is none."""
        if not member.turn:
            return False
        if not member.canceling:
            self._log.record(ev.WorkCanceling(member.spawn.agent_identity))
        if hard:
            self._turns.interrupt(member)
        return True

    def drop_stopped_work(self) -> None:
        budgets = self._budgets
        for member in [member for member in self._members.values() if member.queue or member.turn]:
            for work in list(member.queue.values()):
                outlives_its_run = member.holds(work) and not budgets.chain(work.budget)
                if not outlives_its_run and (stop := budgets.stop_of(work.budget)):
                    self.drop(member, [work], stop.reason)
            # A spent budget lets the replies that are on their way arrive.
            stop = budgets.stop_of(member.lead.budget) if member.lead else None
            if stop and stop.cause != BUDGET_EXHAUSTED:
                self._turns.interrupt(member)

    async def drain(self, member: Member, patiences: Iterable[float]) -> bool:
        """End a retiring member's work, interrupting it after each wait. False if some is left."""
        identity = member.spawn.agent_identity
        if not member.turn:
            self._deliver(notices.of_open_requests(member))
        not_from_peers = [work for work in member.queue.values() if work.kind != "peer"]
        self.drop(member, not_from_peers, f"'{identity}' retired")
        for patience in patiences:
            self.wake(member)
            is_idle = await self._lane_tasks.settled(identity, patience)
            if is_idle and not (member.turn or member.queue):
                return True
            self._turns.interrupt(member)
        return False

    # Doing work

    def activate(self) -> None:
        self.active = True
        self.drop_stopped_work()
        for member in self._members.values():
            self.wake(member)

    async def suspend(self) -> None:
        """Stop working without ending any turn, as a crash would."""
        self.active = False
        await self._lane_tasks.suspend(self._tasks)
        self._turns.ticker.rest()

    def wake(self, member: Member) -> None:
        identity = member.spawn.agent_identity
        if identity in self._tasks or not (member.queue or member.turn):
            return
        serving = self.active and (not member.spawn.durable or identity in self._leases.serving)
        # A helper never waits for room, because its parent holds a place while waiting for it.
        has_room = len(self._tasks) < MAX_ACTIVE_TURNS or member.spawn.lineage
        if member.retiring or (serving and has_room):
            self._tasks[identity] = self._loop.create_task(self._drive(member))
        elif serving:
            self._waiting_for_room[identity] = None

    async def _drive(self, member: Member) -> None:
        identity = member.spawn.agent_identity
        try:
            while member.turn or self._start_turn(member):
                try:
                    result = await self._turns.take_turn(member)
                except Exception as error:
                    if self._log.journal.failure is not None:
                        return
                    is_expected = isinstance(error, MobpackError)
                    result = TurnResult("failed", None, str(error) if is_expected else repr(error))
                self._finish_turn(member, result)
                if member.spawn.durable:
                    await self._leases.checkpoint(member)
                    if identity not in self._leases.serving and not member.retiring:
                        return
        finally:
            del self._tasks[identity]
            self._family.changed()
            while self._waiting_for_room and len(self._tasks) < MAX_ACTIVE_TURNS:
                longest_waiting, _ = self._waiting_for_room.popitem(last=False)
                if waiting := self._members.get(longest_waiting):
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
        news = self._turns.planner.news(member)
        self._log.record(ev.WorkStarted(work.agent_identity, tuple(refs), news))
        if work.kind == "kickoff":
            self._log.record(ev.KickoffUpdated(work.agent_identity, "starting"))
        return True

    def _finish_turn(self, member: Member, result: TurnResult) -> None:
        works = member.turn
        lead = member.lead
        assert lead is not None
        reply = self._log.messages.number(result.reply) if result.reply else 0
        ended = ev.WorkFinished(member.spawn.agent_identity, result.status, reply, result.error)
        self._log.record(ended)
        if result.status == "budget_exhausted":  # for tokens, it has stopped already
            self._budgets.stop_for_tool_calls(lead.budget)
        if result.error:
            self._deliver(notices.of_failed_turn(member, works, result.error))
        elif result.status != "completed":
            self._deliver(notices.of_stopped_work(member, works, was_read=True))
        if member.retiring:
            self._deliver(notices.of_open_requests(member))
        self._ended(works, ended, result.reply)

    def _deliver(self, owed: Iterable[notices.Notice]) -> None:
        """This comes before `_ended`, so that the run is not taken for quiet in between."""
        for notice in owed:
            recipient = self._members.get(notice.recipient)
            is_over = notice.budget and self._budgets.stop_of(notice.budget)
            if recipient is None or recipient.retiring or is_over:
                continue
            with suppress(MobError):  # a response is refused like any message from a peer
                text = Message.user(notice.text)
                self.admit(recipient, text, "peer", notice.budget, peer=notice.note)

    def _ended(
        self, works: Sequence[ev.WorkQueued], ended: ev.WorkFinished, reply: Message | None = None
    ) -> None:
        spans = self._turns.spans
        for work in works:
            if work.kind == "kickoff":
                phase = _KICKOFF_PHASES.get(ended.status, "failed")
                self._log.record(ev.KickoffUpdated(work.agent_identity, phase))
            if spans:
                spans.pop(work.work_ref, None)
            for watcher in self._watchers.pop(work.work_ref, ()):
                watcher(ended, reply)
        for work in works:
            self._family.work_ended(work.budget)

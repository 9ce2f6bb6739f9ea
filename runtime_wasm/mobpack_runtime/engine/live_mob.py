"""One open mob: its parts put together, its own states, and the mobs that its agents create."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.agents import AgentBuilder
from mobpack_runtime.engine.approvals import Approvals
from mobpack_runtime.engine.budgets import CANCEL_REQUESTED, Budgets, lowered
from mobpack_runtime.engine.context import FeatureFactory, MobContext
from mobpack_runtime.engine.continuity import JournalContinuity
from mobpack_runtime.engine.directory import Directory
from mobpack_runtime.engine.family import Family
from mobpack_runtime.engine.features import Features
from mobpack_runtime.engine.identities import IdentityPlane
from mobpack_runtime.engine.lane_tasks import LaneTasks
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.leases import Leases
from mobpack_runtime.engine.member_control import MemberControl
from mobpack_runtime.engine.people import People
from mobpack_runtime.engine.questions import Questions
from mobpack_runtime.engine.revival import LiveAgents
from mobpack_runtime.engine.roster import Roster
from mobpack_runtime.engine.sessions import ControllingMob
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.engine.stored_teams import record_team, stored_definition
from mobpack_runtime.engine.turn_runner import TurnRunner
from mobpack_runtime.engine.turns import TurnPlanner
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits.runs import IDLE_SWEEP_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.signals import Signal
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import Feed
from mobpack_runtime.state.ids import is_within, new_child_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import MobStatus
from mobpack_runtime.state.summaries import erase_mob
from mobpack_runtime.tasks import BackgroundTasks
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.engine.mob_files import MobFiles

T = TypeVar("T")

_ALLOWED_FROM: dict[str, tuple[MobStatus, ...]] = {
    "stop": ("Running",),
    "resume": ("Stopped",),
    "complete": ("Running",),
    "reset": ("Running", "Stopped", "Completed"),
    "destroy": ("Running", "Stopped", "Completed"),
}


class LiveMob:
    """Get one from `open`. Each part is given only the parts that are made before it."""

    def __init__(
        self,
        team: Team,
        log: MobLog,
        setup: MobSetup,
        feature_factories: Sequence[FeatureFactory],
        continuity: JournalContinuity,
        parent: Self | None,
    ) -> None:
        self.id = log.mob_id
        self.team = team
        self.log = log
        self.setup = setup
        self.feature_factories = feature_factories
        self.parent = parent
        self.children: dict[str, Self] = {}
        self.closed: asyncio.Future[MobpackError] = asyncio.get_running_loop().create_future()
        self.released: Signal[[]] = Signal()  # it has closed and will write no more
        self.background = BackgroundTasks()
        self.feed = Feed(log)
        self.features = Features()
        self.blobs = setup.blobs_of(log)
        self.attachments = setup.attachments_of(log, self.blobs, team)
        self.sessions = self._make_sessions()
        self._files: MobFiles | None = None
        self._transition = asyncio.Lock()
        self._sweep: asyncio.TimerHandle | None = None

        limits = lowered(setup.options.limits, team.defaults.budget)
        self.family: Family = parent.family if parent else Family()
        self.budgets: Budgets = (
            parent.budgets if parent else Budgets(self.family, limits, setup.meter)
        )
        self.people: People = parent.people if parent else People(self.family, self.budgets)
        self.approvals = Approvals(self.people)
        self.questions = Questions(self.people, self.budgets.default_limits)

        self.directory = Directory(log.state)
        builder = AgentBuilder(team, setup.hooks, self.sessions, self.features, setup.tools)
        self.agents = LiveAgents(log, self.directory, builder)
        self.turns = TurnRunner(
            setup=setup,
            feed=self.feed,
            people=self.people,
            budgets=self.budgets,
            approvals=self.approvals,
            sessions=self.sessions,
            agents=self.agents,
            planner=TurnPlanner(team, log, self.budgets, setup.options.model, self.features),
            background=self.background,
            files_of=lambda budget: self.files.of_work(budget),
        )
        lane_tasks = LaneTasks()
        self._leases = Leases(
            log=log,
            hooks=setup.hooks.identity,
            own_records=continuity,
            sessions=self.sessions,
            tasks=lane_tasks,
            background=self.background,
        )
        self.lanes = Lanes(
            log=log,
            family=self.family,
            budgets=self.budgets,
            leases=self._leases,
            tasks=lane_tasks,
            turns=self.turns,
        )
        self.roster = Roster(
            team=team,
            log=log,
            family=self.family,
            budgets=self.budgets,
            sessions=self.sessions,
            directory=self.directory,
            agents=self.agents,
            lanes=self.lanes,
            can_place=setup.hosts is not None,
        )
        self.identities = IdentityPlane(
            log=log,
            hooks=setup.hooks.identity,
            sessions=self.sessions,
            agents=self.agents,
            leases=self._leases,
            lanes=self.lanes,
            roster=self.roster,
            background=self.background,
        )

        self.members = MemberControl(
            team=team,
            log=log,
            directory=self.directory,
            agents=self.agents,
            lanes=self.lanes,
            roster=self.roster,
            identities=self.identities,
            background=self.background,
        )
        self.context: MobContext = MobContext(self, parent.context if parent else None)
        for make_feature in feature_factories:
            if (feature := make_feature(self.context)) is not None:
                self.features.add(feature)
        self.family.logs.append(log)
        self.budgets.stopped.connect(self.lanes.drop_stopped_work)
        self.budgets.spent.connect(self.turns.interrupt_unpaid_calls)

    def _make_sessions(self) -> SessionService:
        setup = self.setup
        sessions: SessionService = setup.local_sessions(self.log, self.blobs, self.team)
        if setup.hosts is not None:
            mob = ControllingMob(
                team=self.team, log=self.log, attachments=self.attachments, closed=self.closed
            )
            sessions = setup.hosts.route(sessions, mob)
        if setup.hooks.session_service is not None:
            sessions = setup.hooks.session_service(sessions)
        return sessions

    @classmethod
    async def open(
        cls,
        team: Team,
        log: MobLog,
        setup: MobSetup,
        feature_factories: Sequence[FeatureFactory],
        parent: Self | None = None,
    ) -> Self:
        """The mob, created if it is new, with its children. It does no work until `activate`."""
        mob = cls(team, log, setup, feature_factories, await JournalContinuity.open(log), parent)
        try:
            record_team(log, team)
            for child_id in list(log.state.children):
                await mob._open_child(
                    child_id, await stored_definition(log.journal.store, child_id)
                )
        except BaseException:
            await mob.close()
            raise
        return mob

    async def _open_child(self, child_id: str, team: Team) -> Self:
        log = await MobLog.open(self.log.journal, self.log.clock, child_id)
        child = await self.open(team, log, self.setup, self.feature_factories, parent=self)
        self.children[child_id] = child
        return child

    async def create_child(self, team: Team, owner: str) -> Self:
        child = await self._open_child(new_child_id(self.id), team)
        self.log.record(ev.ChildCreated(child.id, owner))
        await child.activate()
        return child

    @property
    def files(self) -> "MobFiles":
        if self.parent is not None:
            return self.parent.files
        if self._files is None:
            from mobpack_runtime.engine.mob_files import MobFiles

            self._files = MobFiles(self.setup.files().contents(self.id), self.log, self.budgets)
        return self._files

    def find(self, mob_id: str) -> Self | None:
        """This mob, or one that descends from it."""
        if mob_id == self.id:
            return self
        for child in self.children.values():
            if is_within(mob_id, child.id):
                return child.find(mob_id)
        return None

    def with_descendants(self) -> list[Self]:
        return [
            self,
            *(mob for child in self.children.values() for mob in child.with_descendants()),
        ]

    # Asking and waiting

    @property
    def status(self) -> MobStatus:
        return self.log.state.status

    def require_open(self) -> None:
        if self.closed.done():
            raise self.closed.result()

    def require_running(self, action: str) -> None:
        self.require_open()
        self.log.require_running(action)

    def is_quiet(self) -> bool:
        return not (self.roster.is_changing() or self.family.has_work() or self.family.arrivals)

    def is_wanted(self) -> bool:
        """Whether a reader or a feature needs the mob open, even while it is quiet."""
        return bool(self.feed.subscriptions) or any(f.keeps_mob_open() for f in self.features)

    def is_parked(self) -> bool:
        """Whether nothing in the whole family can go on without a person."""
        if self.parent is not None:
            return self.parent.is_parked()
        if not self.people.are_awaited() or self.family.calls_outside_turns:
            return False
        return all(
            mob.lanes.only_waiting() and not mob.roster.is_changing()
            for mob in self.with_descendants()
        )

    def is_working(self) -> bool:
        """Whether it has work that can go on."""
        if self.closed.done() or self.status != "Running":
            return False
        return self.family.has_work() and not self.is_parked()

    async def wait_idle(self) -> None:
        await self.family.wait_until(lambda: not self.is_working())

    async def until(self, awaitable: Awaitable[T], timeout: float | None, what: str) -> T:
        """Wait, but no longer than `timeout` or the mob stays open, and then commit."""
        task = asyncio.ensure_future(awaitable)
        try:
            either: list[asyncio.Future[Any]] = [task, self.closed]
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled():
                result = task.result()
                await self.log.journal.sync()
                return result
        finally:
            task.cancel()
        self.require_open()
        raise MobError(f"{what} took longer than {timeout:g} s", code="timed_out")

    # States

    async def activate(self) -> None:
        """Revive the members, and carry on with whatever they were doing."""
        if self.status != "Running":
            return
        for feature in self.features:
            await feature.start()
        self.roster.resume_retirements()
        await self.agents.revive_all(self.team, self.setup.options.renamed_roles)
        if self.identities.is_in_use:
            await self.identities.reconcile()
        self.require_open()
        self.lanes.activate()
        self._plan_sweep()
        for child in list(self.children.values()):
            await child.activate()

    def notify_orchestrator(self) -> None:
        orchestrator = self.team.definition.orchestrator
        if orchestrator is None or not self.setup.options.notify_orchestrator_on_resume:
            return
        for member in self.directory.runnable(orchestrator.profile):
            notice = Message.user("[Notice] The mob has resumed. Carry on with what is open.")
            with suppress(MobError):  # one that can take no more is busy already
                self.lanes.admit(member, notice, "host", options=ev.TurnOptions(is_notice=True))

    def _plan_sweep(self) -> None:
        self._sweep = asyncio.get_running_loop().call_later(IDLE_SWEEP_SECONDS, self._sweep_idle)

    def _sweep_idle(self) -> None:
        self._plan_sweep()
        self.background.start(self.roster.retire_idle(self.setup.options.idle_retire_seconds))

    def _check(self, action: str) -> None:
        self.require_open()
        if self.status not in _ALLOWED_FROM[action]:
            raise MobError(
                f"cannot {action} mob {self.id}, which is {self.status}", code="invalid_transition"
            )
        if action in ("stop", "complete") and self.log.state.runs:
            raise MobError(
                f"cannot {action} mob {self.id} during run {next(iter(self.log.state.runs))}; "
                "wait for it or cancel it",
                code="invalid_transition",
            )

    async def stop(self) -> None:
        async with self._transition:
            self._check("stop")
            self.log.record(ev.MobStopped())
            await self._suspend()
            await self.log.journal.sync()

    async def resume(self) -> None:
        async with self._transition:
            self._check("resume")
            self.log.record(ev.MobResumed())
            await self.activate()
            self.notify_orchestrator()
            await self.log.journal.sync()

    async def complete(self) -> None:
        async with self._transition:
            self._check("complete")
            await self._clear()
            self.log.record(ev.MobCompleted())
            await self.log.journal.sync()

    async def reset(self) -> None:
        async with self._transition:
            self._check("reset")
            await self._clear()
            self.log.record(ev.MobReset())
            await self.activate()
            await self.log.journal.sync()

    async def destroy(self) -> None:
        async with self._transition:
            self._check("destroy")
            self.log.record(ev.MobDestroying())
            if self.parent is not None:
                self.parent.log.record(ev.ChildDestroyed(self.id))
                del self.parent.children[self.id]
            await self._shut(MobError(f"mob {self.id} is Destroyed", code="invalid_transition"))
            try:
                await self.log.journal.sync()
                await self._erase()
            finally:
                self._release()
            for budget in list(self.log.state.open_work):
                self.family.work_ended(budget)

    async def close(self, reason: MobpackError | None = None) -> None:
        """Stop driving the mob. Unfinished work stays in the journal, to be resumed."""
        if self.closed.done():
            return
        logs = list(self.family.logs)
        try:
            await self._shut(reason or MobError(f"mob {self.id} is closed", code="mob_closed"))
            with suppress(MobpackError):  # whoever was waiting has been told
                await self.log.journal.sync()
                if self._files is not None:
                    await self._files.drop_unlisted(logs)
        finally:
            self._release(reason)

    async def _erase(self) -> None:
        for feature in self.features:
            await feature.erase()
        if self.setup.hosts is not None:
            await self.setup.hosts.erase([self.id])  # a host that is away keeps its transcripts
        await erase_mob(self.log.journal, self.setup.files().store, self.id)

    async def _clear(self) -> None:
        state = self.log.state
        if self.status != "Stopped":
            self.log.record(ev.MobStopped())
        for run_id in list(state.runs):
            self.budgets.stop(run_id, CANCEL_REQUESTED, "the mob was reset")
        for child in list(self.children.values()):
            await child.destroy()
        retirements = [
            self.until(self.identities.retire_member(member), None, "retiring")
            for member in state.members.values()
        ]
        outcomes = await asyncio.gather(*retirements, return_exceptions=True)
        await self.until(self.family.wait_until(lambda: not state.runs), None, "ending the runs")
        await self._suspend()
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    async def _suspend(self) -> None:
        if self._sweep is not None:
            self._sweep.cancel()
        await self.lanes.suspend()
        await self._leases.release_all()
        for feature in self.features:
            await feature.stop()
        for child in list(self.children.values()):
            await child._suspend()
        self.family.changed()

    async def _shut(self, reason: MobpackError) -> None:
        for feature in self.features:
            feature.detach()
        self.closed.set_result(reason)
        self.lanes.active = False
        self.budgets.stopped.disconnect(self.lanes.drop_stopped_work)
        self.budgets.spent.disconnect(self.turns.interrupt_unpaid_calls)
        await self.roster.suspend_retirements()
        await self._suspend()
        await self.background.cancel()
        for child in list(self.children.values()):
            await child.close(reason)
        self.family.logs.remove(self.log)
        self.family.changed()
        self.log.messages.closed = reason

    def _release(self, failure: MobpackError | None = None) -> None:
        self.feed.close(self.log.journal.failure or failure)
        self.released.emit()

"""The runtime: one store, the mobs that this process drives in it, and the runs of all."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import suppress
from typing import Self

from msgspec import structs

from mobpack_runtime import services
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.approvals import stored_approvals
from mobpack_runtime.engine.budgets import CANCEL_REQUESTED
from mobpack_runtime.engine.features import FeatureFactory
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.lifecycle import signers_of, stored_team
from mobpack_runtime.engine.setup import HostDirectory, MobOptions, MobSetup
from mobpack_runtime.errors import InputError, MobError, RefusedError, StoreError
from mobpack_runtime.limits import runs as limits
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.pack import KeptPacks
from mobpack_runtime.ports import Clock, Store, Tracer
from mobpack_runtime.providers.model import Model
from mobpack_runtime.runs import reports
from mobpack_runtime.runs.planning import RunPlan, check_supported
from mobpack_runtime.runs.reports import RunError, RunReport, RunSummary
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import PublicEvent, read_page
from mobpack_runtime.state.log import MobLog, mob_prefix, new_id
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.store.journal import Journal, check_format, storable
from mobpack_runtime.store.messages import MessageLog
from mobpack_runtime.team import Team, load_team
from mobpack_runtime.team.definition.types import Definition
from mobpack_runtime.tools import builtins
from mobpack_runtime.tools.delegation import MobTools
from mobpack_runtime.tools.flows import FlowTools
from mobpack_runtime.tools.peers import PeerTools

_MOB_NAME = re.compile(r"\w[\w.-]{0,63}")
_FINAL_EVENTS = ("flow_completed", "flow_failed", "flow_canceled")


class Runtime:
    """Methods raise MobpackError. Close it, or use it in `async with`."""

    def __init__(
        self,
        *,
        store: Store,
        model: Model,
        kept_packs: KeptPacks | None = None,
        clock: Clock = time.time,
        tools: Sequence[Tool] = (),
        features: Sequence[FeatureFactory] = (),
        grants: Collection[str] = (),
        stored_grants: Callable[[Team], Collection[str]] = lambda team: (),
        options: MobOptions | None = None,
        hooks: Hooks | None = None,
        blobs: BlobStore | None = None,
        tracer: Tracer | None = None,
        hosts: HostDirectory | None = None,
    ) -> None:
        options = options or MobOptions()
        storable(options.limits, limits.Limits, "limits")
        self.store = store
        self.setup = MobSetup(
            model=model,
            clock=clock,
            options=options,
            hooks=hooks or Hooks(),
            tools=tools,
            features=(
                PeerTools,
                MobTools,
                FlowTools,
                *builtins.FEATURES,
                *services.FEATURES,
                *features,
            ),
            grants=grants,
            blobs=blobs,
            tracer=tracer,
            hosts=hosts,
        )
        self._kept_packs = kept_packs
        self._stored_grants = stored_grants
        self._journal: Journal | None = None
        self._mobs: dict[str, Mob] = {}
        self._borrowed: dict[str, None] = {}  # nobody holds these, so they close once quiet
        self._opening = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stop driving every mob. Unfinished runs stay in the store, to be resumed."""
        await asyncio.gather(*self._closing, *(mob.close() for mob in list(self._mobs.values())))
        if self._journal is not None and self._journal.failure is None:
            await self._journal.sync()
        if self.setup.tracer is not None:
            self.setup.tracer.flush()

    async def journal(self) -> Journal:
        if self._journal is None:
            stamped = await check_format(self.store)
            if self._journal is None:
                self._journal = Journal(self.store, self._on_store_failure)
                if not stamped:
                    self._journal.stamp_format()
        return self._journal

    def _on_store_failure(self, error: StoreError) -> None:
        """Memory is ahead of the store, so let go of it. The mobs can be opened again."""
        self._journal = None
        for mob in self._mobs.values():
            task = asyncio.create_task(mob.close(error))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    # Mobs

    def check_team(self, team: Team) -> None:
        """Raises InputError for what cannot run, and RefusedError for what may not."""
        check_supported(team)
        missing = [power for power in team.powers if power not in self.setup.grants]
        if missing and (missing := sorted({*missing} - {*self._stored_grants(team)})):
            raise NotGrantedError(team, missing)

    async def open_mob(self, team: Team, name: str | None = None) -> Mob:
        """Create a mob, or open the stored one of that name and carry on with its work."""
        mob = await self._open(_checked_name(name), team, resume=True)
        self._borrowed.pop(mob.id, None)
        return mob

    async def mob_for_run(
        self, team: Team, plan: RunPlan, model: str | None, name: str | None = None
    ) -> Mob:
        """Like `open_mob`, but nothing is stored for a run that cannot start, and none resumes."""
        self.check_team(team)
        if name is None and not plan.hosts:  # a named mob's members may be on hosts, with the keys
            self.setup.check_models(team, plan.roles, model or self.setup.options.model)
        mob = await self._open(_checked_name(name), team, resume=False)
        if name is None and model:
            mob.log.record(ev.ModelPinned(storable(model, str, "model")))
        return mob

    async def mob(self, mob_id: str) -> Mob:
        """A stored mob, with the pack that it was last run with. Trust is checked again."""
        root, *below = mob_id.split("+")
        mob = await self._open(root, None, resume=True)
        for part in below:
            if (child := mob.children.get(f"{mob.id}+{part}")) is None:
                raise MobError(f"there is no mob {mob_id!a}", code="mob_not_found")
            mob = child
        return mob

    async def look_at(self, mob_id: str) -> Mob:
        """A mob to read, whoever drives it. One that is not open here is not set going."""
        if (mob := self._mobs.get(mob_id)) is not None and not self._closing:
            return mob
        if mob_id.partition("+")[0] in self._mobs:
            return await self.mob(mob_id)
        log = await MobLog.open(await self.journal(), self.setup.clock, mob_id)
        if log.state.status in ("Creating", "Destroyed"):
            raise MobError(f"there is no mob {mob_id!a}", code="mob_not_found")
        # With no profiles, because reading needs neither the pack nor trust in it.
        team = Team(name=log.state.name, definition=Definition(log.state.name))
        mob = Mob(team, log, self.setup, None)
        log.messages.closed = MobError(f"mob {mob_id} is not open here", code="mob_closed")
        mob.closed.set_result(log.messages.closed)
        return mob

    def open_mobs(self) -> list[Mob]:
        return list(self._mobs.values())

    async def _open(self, mob_id: str, team: Team | None, *, resume: bool) -> Mob:
        if self._closing:
            await asyncio.wait(self._closing)
        if team is None and (mob := self._mobs.get(mob_id)) and not mob.closed.done():
            return mob
        async with self._opening:  # also held while a spare mob closes
            if mob := self._mobs.get(mob_id):
                if team is None or _same_team(team, mob.team):
                    return mob
                if mob_id not in self._borrowed or not _is_quiet(mob):
                    raise MobError(f"mob {mob_id} is open with another team", code="mob_busy")
                await mob.close()
            await self._close_spare_mobs()
            journal = await self.journal()
            release = await self._lock(mob_id, limits.LOCK_SECONDS)
            if release is None:
                raise MobError(
                    f"mob {mob_id} is being driven by another process or tab; wait for it, follow "
                    "its logs, or cancel its run",
                    code="mob_busy",
                )
            try:
                log = await self._locked_log(journal, mob_id)
                mob = Mob(await self._team_for(log, team, resume), log, self.setup, None)
            except BaseException:
                release()
                raise
            return await self._start(mob, release)

    async def _locked_log(self, journal: Journal, mob_id: str) -> MobLog:
        log = await MobLog.open(journal, self.setup.clock, mob_id)
        if log.state.status != "Destroyed":
            return log
        await reports.erase_mob(journal, mob_id)  # a crash cut the erasing short
        return await MobLog.open(journal, self.setup.clock, mob_id)

    async def _team_for(self, log: MobLog, team: Team | None, resume: bool) -> Team:
        state, mob_id = log.state, log.mob_id
        if state.status == "Creating" and team is None:
            raise MobError(f"there is no mob {mob_id!a}", code="mob_not_found")
        if state.runs and not resume:
            run_id = next(iter(state.runs))
            raise MobError(
                f"mob {mob_id} has the unfinished run {run_id}; resume or cancel that first",
                code="unfinished_run",
            )
        if team is None:
            team = await self._stored_team(log)
        elif state.status != "Creating":
            await self._check_successor(log, team)
        self.check_team(team)
        if team.pack is not None and self._kept_packs is not None:
            await self._kept_packs.keep(team.pack)
        return team

    async def _stored_team(self, log: MobLog) -> Team:
        if log.state.digest is None:
            return await stored_team(self.store, log.mob_id)
        if self._kept_packs is None:
            raise MobError(f"open mob {log.mob_id} with its pack", code="pack_not_kept")
        return await load_team(await self._kept_packs.reopen(log.state.digest))

    async def _check_successor(self, log: MobLog, team: Team) -> None:
        """A stored mob takes a new version of its team, but no other, and not in mid-run."""
        state, problem = log.state, ""
        digest = team.pack.digest if team.pack else None
        lost = {m.spawn.role for m in state.members.values() if not m.spawn.durable}
        lost -= team.definition.profiles.keys()
        # A name is anybody's to take, and the mob's transcripts come with it.
        is_packed = team.pack is not None and not team.pack.from_folder and digest != state.digest
        is_foreign = is_packed and state.signers and not {*state.signers} & {*signers_of(team)}
        if team.definition.id != state.name:
            problem = f"belongs to the team '{state.name}'; choose another name"
        elif is_foreign:
            problem = "belongs to a pack from other signers; choose another name"
        elif lost:
            problem = f"has members of the role '{min(lost)}', which is gone; retire them first"
        elif state.runs and (
            digest != state.digest
            or (digest is None and not _same_team(team, await stored_team(self.store, log.mob_id)))
        ):
            problem = f"began run {next(iter(state.runs))} on another version; resume or cancel it"
        if problem:
            raise MobError(f"mob {log.mob_id} {problem}", code="team_mismatch")

    async def _start(self, mob: Mob, release: Callable[[], None]) -> Mob:
        def on_close() -> None:
            release()
            self._mobs.pop(mob.id, None)
            self._borrowed.pop(mob.id, None)

        mob.on_close = on_close
        is_revival = mob.status == "Running"
        try:
            await mob.load()
            if mob.log.journal.failure is not None:  # it came too early to close this mob
                raise mob.log.journal.failure
            self._mobs[mob.id], self._borrowed[mob.id] = mob, None
            await mob.activate()
            if is_revival:
                mob.notify_orchestrator()
        except BaseException:
            await mob.close()
            raise
        return mob

    async def _close_spare_mobs(self) -> None:
        spare = list(self._borrowed)[: -limits.QUIET_MOBS_KEPT_OPEN]
        for mob in [self._mobs[mob_id] for mob_id in spare]:
            if _is_quiet(mob) and not mob.is_wanted():
                await mob.close()

    async def _lock(self, mob_id: str, patience: float) -> Callable[[], None] | None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        while (release := await self.store.lock(f"mob/{mob_id}")) is None:
            if loop.time() >= deadline:
                break
            await asyncio.sleep(patience / 10)
        return release

    # Runs

    async def runs(self) -> list[RunSummary]:
        """Every stored run, newest first."""
        await self._catch_up()
        runs = await reports.stored_summaries(self.store)
        unfinished = [run for run in runs if run.status == "running"]
        checked = {r.run_id: r for r in await asyncio.gather(*map(self._as_it_stands, unfinished))}
        return [checked.get(run.run_id, run) for run in runs]

    async def _catch_up(self) -> None:
        """A failed commit is news for its writers. A reader gets what the store holds."""
        journal = await self.journal()
        with suppress(StoreError):
            await journal.catch_up()
        if self._closing:
            await asyncio.wait(self._closing)

    async def _summary(self, run_id: str) -> RunSummary:
        await self._catch_up()
        return await reports.stored_summary(self.store, run_id)

    async def _as_it_stands(self, run: RunSummary) -> RunSummary:
        root = run.mob_id.partition("+")[0]
        if run.status != "running" or root in self._mobs:
            return run
        release = await self._lock(root, limits.GLANCE_SECONDS)
        if release is None:
            return run
        try:
            run = await reports.stored_summary(self.store, run.run_id)  # it may have just ended
        finally:
            release()
        if run.status != "running":
            return run
        log = await MobLog.open(await self.journal(), self.setup.clock, run.mob_id)
        return structs.replace(
            run, status="parked" if await stored_approvals(log) else "interrupted"
        )

    async def get_run(self, run_id: str) -> RunReport:
        """The report so far. It only reads, so any process may ask."""
        summary = await self._as_it_stands(await self._summary(run_id))
        if mob := self._mobs.get(summary.mob_id):
            try:
                return await mob.get_run(run_id)
            except StoreError:
                if mob.log.journal.failure is None:
                    raise
            summary = await self._as_it_stands(await self._summary(run_id))  # the mob is closing
        log = await MobLog.open(await self.journal(), self.setup.clock, summary.mob_id)
        report = await reports.report_of(log, run_id)
        return structs.replace(report, status=summary.status) if not report.ended_at else report

    async def resume_run(self, run_id: str) -> Mob | None:
        """Drive the run's mob again and return it, or None if the run has ended."""
        await (await self.journal()).sync()  # to go on after a failure would hide it
        summary = await reports.stored_summary(self.store, run_id)
        return await self.mob(summary.mob_id) if summary.status == "running" else None

    async def wait_run(self, run_id: str) -> RunReport:
        """Wait for the run to end, resuming it if need be."""
        mob = await self.resume_run(run_id)
        return await (self.get_run(run_id) if mob is None else mob.wait_run(run_id))

    async def cancel_run(self, run_id: str) -> RunReport:
        """End a run for good, whoever drives it. This needs neither its pack nor trust in it."""
        journal, loop = await self.journal(), asyncio.get_running_loop()
        request, deadline = reports.CANCEL_PREFIX + run_id, loop.time() + limits.STORE_BUSY_SECONDS
        while (summary := await self._summary(run_id)).status == "running":
            root = summary.mob_id.partition("+")[0]
            if root in self._mobs:
                return await (await self.mob(summary.mob_id)).cancel_run(run_id)
            if release := await self._lock(root, 0):
                try:
                    log = await self._locked_log(journal, summary.mob_id)
                    if log.state.status == "Creating":
                        journal.put(reports.RUN_PREFIX + run_id, None)
                    _cancel_undriven(log, run_id)
                    await journal.sync()
                finally:
                    release()
            elif loop.time() > deadline:
                raise MobError(
                    f"the process that drives run {run_id} does not answer", code="timed_out"
                )
            else:
                journal.put(request, b"1")
                await journal.sync()
                await asyncio.sleep(limits.POLL_SECONDS)
        journal.put(request, None)
        return await self.get_run(run_id)

    async def run_events(self, run_id: str, *, follow: bool = False) -> AsyncIterator[PublicEvent]:
        """The mob's stored events from the run's start to its end, whoever drives it."""
        summary = await self._summary(run_id)
        messages = MessageLog(await self.journal(), mob_prefix(summary.mob_id) + "messages", 0)
        cursor, more_may_come = summary.first_cursor - 1, follow
        while True:
            page = await read_page(self.store, summary.mob_id, messages, cursor, limits.MAX_PAGE)
            for event in page:
                yield event
                if event["kind"]["type"] in _FINAL_EVENTS and event["kind"]["run_id"] == run_id:
                    return
            if page:
                cursor = page[-1]["cursor"]
            elif not more_may_come:
                return
            else:
                await asyncio.sleep(limits.POLL_SECONDS)
                summary = await self._as_it_stands(await self._summary(run_id))
                more_may_come = summary.status == "running"


class NotGrantedError(RefusedError):
    code = "not_granted"

    def __init__(self, team: Team, powers: Sequence[str]) -> None:
        import shlex

        self.powers = powers
        flags = " ".join(f"--allow {shlex.quote(power)}" for power in powers)
        super().__init__(
            f"{team.name} needs powers that you have not granted: {', '.join(powers)}. "
            f"If you accept that, add: {flags}"
        )


def _checked_name(name: str | None) -> str:
    if name is not None and not _MOB_NAME.fullmatch(name):
        raise InputError(
            f"a mob's name has up to 64 letters, digits, '.', '_' and '-', not {name!a}"
        )
    return name or new_id()


def _same_team(a: Team, b: Team) -> bool:
    if a.pack is not None and b.pack is not None:
        return a.pack.digest == b.pack.digest
    return a.pack is b.pack and (a.definition, a.skills) == (b.definition, b.skills)


def _is_quiet(mob: Mob) -> bool:
    return not mob.roster.is_changing() and not mob.has_work()


def _cancel_undriven(log: MobLog, run_id: str) -> None:
    """Work that the run leaves behind is dropped when its mob is next opened."""
    for run in list(log.state.runs.values()):
        if run.start.parent_budget == run_id:
            _cancel_undriven(log, run.start.run_id)
    if run_id in log.state.runs:
        error = RunError(CANCEL_REQUESTED, "the run was cancelled")
        log.record(ev.BudgetStopped(run_id, error.cause, error.message))
        reports.end_run(log, log.state.runs[run_id], error)


def default_mob_name(team: Team) -> str:
    return re.sub(r"^\W|[^\w.-]", "_", team.definition.id)[:64] or "mob"

"""The mobs that this process drives in one store, and the locks that it holds on them."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import structs

from mobpack_runtime.engine.context import FeatureFactory
from mobpack_runtime.engine.live_mob import LiveMob
from mobpack_runtime.engine.pack_identity import identity_key
from mobpack_runtime.engine.resume_guard import ResumeGuard
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.engine.stored_teams import identity_with, is_same_version, stored_definition
from mobpack_runtime.errors import InputError, MobError, MobpackError, RefusedError, StoreError
from mobpack_runtime.limits import runs as limits
from mobpack_runtime.pack import KeptPacks
from mobpack_runtime.ports import Store
from mobpack_runtime.signals import Signal
from mobpack_runtime.state.events import PayerSet
from mobpack_runtime.state.ids import lock_name, root_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.marks import RELEASE_PREFIX
from mobpack_runtime.state.summaries import erase_mob
from mobpack_runtime.store.journal import Journal, check_format, encode
from mobpack_runtime.tasks import BackgroundTasks
from mobpack_runtime.team import Team, load_team
from mobpack_runtime.team.definition.powers import ungranted

if TYPE_CHECKING:
    from mobpack_runtime.engine.grants.budget import GrantBudget

Release = Callable[[], None]

_LOCK_TRIES = 10
_SPARES_TRIED_AT_OPENING = 4


class NotGrantedError(RefusedError):
    code = "not_granted"

    def __init__(self, team: Team, powers: Sequence[str]) -> None:
        self.powers = powers
        super().__init__(
            f"{team.name} needs powers that you have not granted: {', '.join(powers)}",
            powers=list(powers),
        )


def no_such_mob(mob_id: str) -> MobError:
    return MobError(f"there is no mob {mob_id!a}", code="mob_not_found")


def check_supported(team: Team) -> None:
    """Raises InputError."""
    if team.unsupported:
        reasons = "; ".join(team.unsupported)
        raise InputError(f"{team.name} cannot run here; it needs: {reasons}", code="unsupported")


def _check_no_runs(log: MobLog) -> None:
    if log.state.runs:
        run_id = next(iter(log.state.runs))
        raise MobError(
            f"mob {log.mob_id} has the unfinished run {run_id}; resume or cancel that first",
            code="unfinished_run",
            run_id=run_id,
        )


class OpenMobs:
    """Methods raise MobpackError."""

    def __init__(
        self,
        store: Store,
        setup: MobSetup,
        features: Sequence[FeatureFactory],
        kept_packs: KeptPacks | None,
        stored_grants: Callable[[Team], Collection[str]],
    ) -> None:
        self.store = store
        self.setup = setup
        self.opened: Signal[[LiveMob]] = Signal()  # just before the mob begins to work
        self.kept_packs = kept_packs
        self._stored_grants = stored_grants
        self._features = features
        self._journal: Journal | None = None
        self._has_todays_format = False
        self._roots: dict[str, LiveMob] = {}
        self._borrowed: dict[str, None] = {}  # nobody holds these, so they close once quiet
        self._grant_budgets: dict[PayerSet, GrantBudget] = {}
        self._opening = asyncio.Lock()
        self._closing = BackgroundTasks()
        self._sweeping = BackgroundTasks()  # apart, since no reader need wait for it
        self._release_poll: asyncio.TimerHandle | None = None

    # The journal

    async def journal(self) -> Journal:
        if self._journal is None:
            has_todays_format = await check_format(self.store)
            if self._journal is None:
                self._journal = Journal(self.store, self._on_store_failure)
                self._has_todays_format = has_todays_format
        return self._journal

    async def journal_for_writing(self) -> Journal:
        """Only a writer marks the store with its format, so that looking changes nothing."""
        journal = await self.journal()
        if not self._has_todays_format:
            journal.stamp_format()
            self._has_todays_format = True
        return journal

    async def catch_up(self) -> None:
        """Have the store hold all that this process knows. A failed commit is for its writers."""
        journal = await self.journal()
        with suppress(StoreError):
            await journal.catch_up()
        await self._closing.wait()

    def _on_store_failure(self, error: StoreError) -> None:
        """Memory is ahead of the store, so let go of it. The mobs can be opened again."""
        self._journal = None
        for mob in self._roots.values():
            self._close_soon(mob, error)

    def _close_soon(self, mob: LiveMob, reason: MobpackError) -> None:
        self._closing.start(mob.close(reason))

    async def close(self) -> None:
        await asyncio.gather(self._closing.wait(), *(mob.close() for mob in self.roots()))
        await self._sweeping.wait()
        await self.setup.cancel_requests.looking.cancel()
        if self._journal is not None and self._journal.failure is None:
            await self._journal.sync()

    # Looking

    def roots(self) -> list[LiveMob]:
        return list(self._roots.values())

    def find(self, mob_id: str) -> LiveMob | None:
        """The mob, if this process drives it."""
        root = self._roots.get(root_id(mob_id))
        return root.find(mob_id) if root and not root.closed.done() else None

    async def is_driven(self, mob_id: str) -> bool:
        """Whether any process drives the mob."""
        return root_id(mob_id) in self._roots or await self.store.is_locked(lock_name(mob_id))

    async def read_log(self, mob_id: str) -> MobLog:
        """The mob as the store has it. Nothing can be recorded in it."""
        log = await MobLog.open(await self.journal(), self.setup.clock, mob_id)
        log.messages.closed = MobError(f"mob {mob_id} is not open here", code="mob_closed")
        return log

    async def stored_team(self, log: MobLog) -> Team:
        """The team that the mob was last run with. Trust is checked again."""
        if log.state.digest is None:
            return await stored_definition(self.store, log.mob_id)
        if self.kept_packs is None:
            raise MobError(f"open mob {log.mob_id} with its pack", code="pack_not_kept")
        return await load_team(await self.kept_packs.reopen(log.state.digest))

    async def grant_budget(self, payer: PayerSet) -> "GrantBudget":
        from mobpack_runtime.engine.grants.budget import GrantBudget

        budget = self._grant_budgets.get(payer)
        if budget is None:
            budget = self._grant_budgets[payer] = GrantBudget(self, payer)
        if not budget.was_read:
            await budget.read()
        return budget

    def check_team(self, team: Team) -> None:
        """Raises InputError for what cannot run, and RefusedError for what may not."""
        check_supported(team)
        missing = ungranted(team.powers, self.setup.grants)
        if missing:
            missing = ungranted(missing, self._stored_grants(team))
        if missing:
            raise NotGrantedError(team, sorted(missing))

    # Driving

    def keep_open(self, mob: LiveMob) -> None:
        self._borrowed.pop(mob.id, None)

    async def open(
        self,
        mob_id: str,
        team: Team | None = None,
        *,
        resume_runs: bool = True,
        guarded: bool = False,
        payer: PayerSet | None = None,
    ) -> LiveMob:
        """Drive a mob, with this team or its stored one. The caller commits.

        Without `resume_runs`, a mob with an unfinished run is refused. If `guarded`, a model that
        cannot be reached closes the mob, and so leaves those runs to be resumed again. A `payer` is
        for a new mob.
        """
        await self._closing.wait()
        if team is None and (mob := self.find(mob_id)):
            return mob
        async with self._opening:  # also held while a spare mob closes
            root = await self._open_root(
                root_id(mob_id), team, resume_runs=resume_runs, guarded=guarded, payer=payer
            )
        if (mob := root.find(mob_id)) is None:
            raise no_such_mob(mob_id)
        return mob

    async def _open_root(
        self,
        mob_id: str,
        team: Team | None,
        *,
        resume_runs: bool,
        guarded: bool,
        payer: PayerSet | None,
    ) -> LiveMob:
        if mob := self._roots.get(mob_id):
            if team is None or is_same_version(team, mob.team):
                return mob
            if mob_id not in self._borrowed or not mob.is_quiet():
                raise MobError(f"mob {mob_id} is open with another team", code="mob_busy")
            await mob.close()
        await self._close_spare_mobs()
        await self.journal()  # a store that is too new gets no lock file
        release = await self.lock(mob_id, limits.LOCK_SECONDS)
        if release is None:
            raise MobError(
                f"mob {mob_id} is being driven by another process or tab; wait for it, follow "
                "its logs, or cancel its run",
                code="mob_busy",
            )
        try:
            log = await self.locked_log(mob_id)
            if not resume_runs:
                _check_no_runs(log)
            identity = await identity_with(log, team, self.setup.options) if team else None
            team = await self._team_for(log, team)
            is_revival = log.state.status == "Running"
            mob = await self._assemble(team, log, payer, guarded=guarded and bool(log.state.runs))
            if identity is not None:
                log.journal.put(identity_key(mob_id), encode(identity))
        except BaseException:
            release()
            raise
        mob.released.connect(partial(self._forget, mob_id, release))
        try:
            if log.journal.failure is not None:  # it came too early to close this mob
                raise log.journal.failure
            self._roots[mob_id] = mob
            self._borrowed[mob_id] = None
            self._plan_release_poll()
            self.opened.emit(mob)
            await mob.activate()
            if is_revival:
                mob.notify_orchestrator()
        except BaseException:
            await mob.close()
            raise
        return mob

    async def _assemble(
        self, team: Team, log: MobLog, new_payer: PayerSet | None, *, guarded: bool
    ) -> LiveMob:
        await self.journal_for_writing()
        setup = self.setup
        if payer := new_payer or log.state.payer:
            setup = await self._metered(log, payer)
        guard = ResumeGuard(setup.model) if guarded else None
        if guard is not None:
            setup = structs.replace(setup, model=guard)
        mob = await LiveMob.open(team, log, setup, self._features)
        if guard is not None:
            guard.tripped.connect(partial(self._close_soon, mob))
        if setup.meter is not None:
            setup.meter.attach(mob.family.has_work, mob.budgets.spent.emit)
            mob.released.connect(setup.meter.detach)
        if new_payer is not None:
            log.record(new_payer)
        return mob

    async def _metered(self, log: MobLog, payer: PayerSet) -> MobSetup:
        from mobpack_runtime.engine.grants.meter import Meter

        budget = await self.grant_budget(payer)
        if log.state.payer is not None:
            await budget.read()  # another process may have driven the mob last
        meter = Meter(budget, log, self.setup.model)
        return structs.replace(self.setup, model=meter, meter=meter)

    def _forget(self, mob_id: str, release: Release) -> None:
        release()
        self._roots.pop(mob_id, None)
        self._borrowed.pop(mob_id, None)
        if self._release_poll is not None and not self._borrowed:
            self._release_poll.cancel()
            self._release_poll = None

    def _plan_release_poll(self) -> None:
        if self._release_poll is None and self._borrowed:
            loop = asyncio.get_running_loop()
            self._release_poll = loop.call_later(limits.RELEASE_POLL_SECONDS, self._poll_releases)

    def _poll_releases(self) -> None:
        self._release_poll = None
        self._plan_release_poll()
        self._closing.start(self._obey_releases())
        if not self._sweeping:
            self._sweeping.start(self._close_all_spare_mobs())

    async def _obey_releases(self) -> None:
        """A process that wants to remove a mob leaves its request in the store."""
        for key, _ in await self.store.scan(RELEASE_PREFIX):
            if (mob_id := key.removeprefix(RELEASE_PREFIX)) in self._borrowed:
                async with self._opening:
                    await self._close_if_spare(mob_id)
                await self.store.commit([], {key: None})

    async def _close_if_spare(self, mob_id: str) -> None:
        if mob_id in self._borrowed and self._roots[mob_id].is_quiet():
            await self._roots[mob_id].close()

    async def take_over(self, mob_id: str) -> Release | None:
        """Lock a root mob, closing it first if it is only kept open here. None if it is in use."""
        async with self._opening:
            await self._close_if_spare(mob_id)
            return await self.lock(mob_id, patience=0)

    async def lock(self, mob_id: str, patience: float) -> Release | None:
        """None if another process keeps it for `patience` seconds."""
        release = await self.store.lock(lock_name(mob_id))
        for _ in range(_LOCK_TRIES if patience else 0):
            if release is not None:
                break
            await asyncio.sleep(patience / _LOCK_TRIES)
            release = await self.store.lock(lock_name(mob_id))
        return release

    async def locked_log(self, mob_id: str) -> MobLog:
        """The log of a mob whose lock the caller holds."""
        journal = await self.journal()
        log = await MobLog.open(journal, self.setup.clock, mob_id)
        if log.state.status != "Destroyed":
            return log
        await erase_mob(journal, self.setup.files().store, mob_id)  # a crash cut that short
        return await MobLog.open(journal, self.setup.clock, mob_id)

    async def _team_for(self, log: MobLog, team: Team | None) -> Team:
        state = log.state
        if state.status == "Creating" and team is None:
            raise no_such_mob(log.mob_id)
        if team is None:
            team = await self.stored_team(log)
        self.check_team(team)
        if team.pack is not None and self.kept_packs is not None:
            await self.kept_packs.keep(team.pack)
        return team

    async def _close_spare_mobs(self) -> None:
        """The oldest few, so that opening one mob takes no longer for a thousand being open."""
        spare = max(len(self._borrowed) - limits.QUIET_MOBS_KEPT_OPEN, 0)
        for mob_id in list(islice(self._borrowed, min(spare, _SPARES_TRIED_AT_OPENING))):
            if self._is_unused(mob_id):
                await self._roots[mob_id].close()

    async def _close_all_spare_mobs(self) -> None:
        for mob_id in list(self._borrowed)[: -limits.QUIET_MOBS_KEPT_OPEN]:
            if self._is_unused(mob_id):
                await asyncio.sleep(0)  # others go on between one and the next
                async with self._opening:
                    if self._is_unused(mob_id):
                        await self._roots[mob_id].close()

    def _is_unused(self, mob_id: str) -> bool:
        mob = self._roots[mob_id] if mob_id in self._borrowed else None
        return mob is not None and mob.is_quiet() and not mob.is_wanted()

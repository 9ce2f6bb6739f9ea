"""What the store holds of a mob and its children, read so far as damage allows."""

from collections import defaultdict
from contextlib import aclosing

from msgspec import Struct

from mobpack_runtime.engine.open_mobs import OpenMobs
from mobpack_runtime.errors import StoreError
from mobpack_runtime.ports import Store
from mobpack_runtime.runs import reports
from mobpack_runtime.state.ids import mob_prefix, root_id
from mobpack_runtime.state.log import MobLog, read_entries
from mobpack_runtime.state.marks import LIVE_SCHEDULES
from mobpack_runtime.state.summaries import RunSummary, stored_family, stored_summaries


class StoredMob(Struct, kw_only=True):
    mob_id: str
    log: MobLog | None = None  # its own, unless that is damaged
    run_ids: set[str] = set()
    started_by_agents: set[str] = set()  # such a run is a part of another
    unfinished: list[str] = []
    has_open_work: bool = False  # other than what its runs left behind
    has_schedule: bool = False
    is_damaged: bool = False
    last_active: float = 0  # in seconds since the Unix epoch


class StoredMobs:
    """The runs that were listed at one moment, and their mobs. Methods raise StoreError."""

    def __init__(self, mobs: OpenMobs, summaries: list[RunSummary]) -> None:
        self._mobs = mobs
        self._store: Store = mobs.store
        self.runs = {run.run_id: run for run in summaries}
        self.runs_of: dict[str, list[str]] = defaultdict(list)  # by root mob
        for run in summaries:
            if run.status != "damaged":
                self.runs_of[root_id(run.mob_id)].append(run.run_id)

    @classmethod
    async def open(cls, mobs: OpenMobs) -> "StoredMobs":
        await mobs.catch_up()
        return cls(mobs, await stored_summaries(mobs.store))

    async def root_ids(self) -> list[str]:
        return sorted({root_id(mob_id) for mob_id in await self._store.folders("mob/")})

    async def roots_of(self, run_ids: list[str]) -> dict[str, str]:
        """Each listed run's root mob. A damaged run is looked for, and may be in none."""
        runs = [self.runs[run_id] for run_id in run_ids]
        roots = {run.run_id: root_id(run.mob_id) for run in runs if run.status != "damaged"}
        if damaged := set(run_ids) - roots.keys():
            for root in await self.root_ids():
                roots |= dict.fromkeys((await self.read(root)).run_ids & damaged, root)
        return roots

    async def read(self, root: str) -> StoredMob:
        mob = StoredMob(mob_id=root, run_ids=set(self.runs_of.get(root, ())))
        budgets_at_work: set[str] = set()
        for mob_id in await stored_family(self._store, root):
            prefix = mob_prefix(mob_id)
            details = prefix + reports.DETAILS
            ended = [key.removeprefix(details) for key, _ in await self._store.scan(details)]
            mob.run_ids.update(ended)
            mob.has_schedule |= bool(await self._store.scan(prefix + LIVE_SCHEDULES))
            try:
                log = await self._mobs.read_log(mob_id)
                await self._read_runs(mob, log, ended)
            except StoreError as error:
                if error.code != "store_damaged":
                    raise
                mob.is_damaged = True
            else:
                budgets_at_work.update(log.state.open_work)
        mob.has_open_work = not budgets_at_work <= mob.run_ids
        return mob

    async def _read_runs(self, mob: StoredMob, log: MobLog, ended: list[str]) -> None:
        if log.mob_id == mob.mob_id:
            mob.log = log
        mob.run_ids.update(log.state.runs)
        if log.state.status != "Destroyed":
            mob.unfinished += [run_id for run_id in log.state.runs if self._can_cancel(run_id)]
        runs = [(await reports.stored_detail(log, run_id))[0] for run_id in ended]
        for run in *log.state.runs.values(), *runs:
            if run.start.parent_budget:
                mob.started_by_agents.add(run.start.run_id)
        newest = read_entries(self._store, log.mob_id, max(log.state.cursor - 1, 0))
        async with aclosing(newest):
            async for _, (at, _event) in newest:
                mob.last_active = max(mob.last_active, at / 1000)

    def _can_cancel(self, run_id: str) -> bool:
        """Nothing can end a run whose summary is damaged, so it must not bar its own removal."""
        return run_id not in self.runs or self.runs[run_id].status != "damaged"

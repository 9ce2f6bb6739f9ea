"""Removing runs and mobs. This needs neither their packs nor trust in them.

A run's text lies in its members' transcripts, so the unit of removal is a mob with its children.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable
from datetime import timedelta
from functools import partial

from msgspec import Struct

from mobpack_runtime.engine.open_mobs import OpenMobs, no_such_mob
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits.runs import PRUNE_AFTER_DAYS
from mobpack_runtime.runs.erasing import UNCOMPACTED_PREFIX, Erasing
from mobpack_runtime.runs.stored_mobs import StoredMob, StoredMobs
from mobpack_runtime.state.feed import timestamp
from mobpack_runtime.state.ids import id_for, is_unnamed, mob_prefix
from mobpack_runtime.state.marks import DEFINED_PREFIX
from mobpack_runtime.state.summaries import no_such_run

PRUNE_AFTER = timedelta(days=PRUNE_AFTER_DAYS)

# Whether the caller may see the mob with this id.
Reach = Callable[[str], Awaitable[bool]]


class Removed(Struct, frozen=True):
    """What a removal has erased."""

    run_ids: list[str]
    mob_ids: list[str]
    freed_bytes: int  # of kept packs, files and caches; the store's own file shrinks besides
    kept: list[str] = []  # why each mob that `prune` wanted had to stay


class ListedMob(Struct, frozen=True, kw_only=True):
    """A stored mob that was not made for one run."""

    mob_id: str
    status: str  # the mob's own, or `Damaged`
    name: str  # of its team
    members: int
    runs: int
    is_open: bool  # in any process
    has_schedule: bool
    last_active_at: str | None


async def _everything(mob_id: str) -> bool:
    return True


class Removal:
    """Methods raise MobpackError."""

    def __init__(self, mobs: OpenMobs) -> None:
        self._mobs = mobs
        self._store = mobs.store

    async def rm(
        self, run_ids: Iterable[str], *, reach: Reach = _everything, compact: bool = True
    ) -> Removed:
        """Remove runs that have ended. If one is unknown, unfinished or shared, none is removed.

        Compacting holds up every writer, so a caller may leave it to `compact_if_due`.
        """
        stored = await StoredMobs.open(self._mobs)
        erasing = Erasing(self._mobs, stored)
        wanted = list(dict.fromkeys(run_ids))
        gone = [run_id for run_id in wanted if run_id not in stored.runs]
        for run_id in gone:
            if not await erasing.was_cut_short(run_id):
                raise no_such_run(run_id)
        listed = [run_id for run_id in wanted if run_id in stored.runs]
        root_of = await stored.roots_of(listed)
        for run_id in listed:
            if not await reach(root_of.get(run_id, "")):
                raise no_such_run(run_id)
        roots = list(dict.fromkeys(root_of.values()))
        objection = partial(_objection_to_rm, set(wanted))
        for root in roots:
            if refusal := objection(await stored.read(root)):
                raise refusal
        erasing.run_ids += gone
        await erasing.erase_summaries([run_id for run_id in listed if run_id not in root_of])
        await erasing.erase_mobs(roots, objection)
        return await _all_or_error(erasing, compact=compact)

    async def prune(
        self,
        older_than: timedelta = PRUNE_AFTER,
        *,
        reach: Reach = _everything,
        compact: bool = True,
    ) -> Removed:
        """Remove the ended runs with fresh members in whose mobs nothing has happened so long."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise InputError(f"older_than must be a timedelta of zero or more, not {older_than!r}")
        before = self._mobs.setup.clock() - older_than.total_seconds()
        stored = await StoredMobs.open(self._mobs)
        objection = partial(_objection_to_prune, before)
        roots = [
            root
            for root in filter(is_unnamed, stored.runs_of)
            if await reach(root)
            and not await self._store.get(DEFINED_PREFIX + root)
            and not objection(await stored.read(root))
        ]
        erasing = Erasing(self._mobs, stored)
        await erasing.erase_mobs(roots, objection)
        kept = [str(refusal) for refusal in erasing.refusals]
        freed = await erasing.finish() if compact else 0
        return Removed(erasing.run_ids, erasing.mob_ids, freed, kept)

    async def mob_destroy(self, mob_id: str, *, compact: bool = True) -> Removed:
        """Remove a mob with its runs, children, schedules, WorkGraph and grants."""
        id_for(mob_id)  # which refuses a child's id, and what is no name
        stored = await StoredMobs.open(self._mobs)
        erasing = Erasing(self._mobs, stored)
        if not (await self._store.folders(mob_prefix(mob_id)) or mob_id in stored.runs_of):
            if not await erasing.was_cut_short(mob_id):
                raise no_such_mob(mob_id)
            return Removed([], [mob_id], await erasing.finish() if compact else 0)
        if refusal := _objection_to_destroy(await stored.read(mob_id)):
            raise refusal
        if live := self._mobs.find(mob_id):
            await live.close()
        await erasing.erase_mobs([mob_id], _objection_to_destroy)
        for feature in live.features if live and erasing.mob_ids else ():
            await feature.erase()
        return await _all_or_error(erasing, compact=compact)

    async def compact_if_due(self) -> None:
        """Finish the removals that have left traces in the store."""
        if await self._store.scan(UNCOMPACTED_PREFIX):
            await Erasing(self._mobs, await StoredMobs.open(self._mobs)).finish()

    async def mob_list(self) -> list[ListedMob]:
        """The stored mobs by name, but for the unnamed ones that their runs stand for."""
        stored = await StoredMobs.open(self._mobs)
        return [
            await self._summarise(await stored.read(root))
            for root in await stored.root_ids()
            if not (is_unnamed(root) and root in stored.runs_of)
        ]

    async def _summarise(self, mob: StoredMob) -> ListedMob:
        state = mob.log.state if mob.log else None
        return ListedMob(
            mob_id=mob.mob_id,
            status=state.status if state else "Damaged",
            name=state.name if state else "",
            members=len(state.members) if state else 0,
            runs=len(mob.run_ids),
            is_open=await self._mobs.is_driven(mob.mob_id),
            has_schedule=mob.has_schedule,
            last_active_at=timestamp(round(mob.last_active * 1000)) if mob.last_active else None,
        )


async def _all_or_error(erasing: Erasing, *, compact: bool) -> Removed:
    """What did go leaves no trace, even if something else had to stay."""
    freed = await erasing.finish() if compact and (erasing.run_ids or erasing.mob_ids) else 0
    if erasing.refusals:
        raise erasing.refusals[0]
    return Removed(erasing.run_ids, erasing.mob_ids, freed)


def _objection_to_destroy(mob: StoredMob) -> MobError | None:
    if not mob.unfinished or mob.log is None:  # a run in a damaged log cannot be canceled
        return None
    run_id = mob.unfinished[0]
    return MobError(
        f"run {run_id} is unfinished; cancel it first", code="cancel_first", run_id=run_id
    )


def _objection_to_rm(wanted: Collection[str], mob: StoredMob) -> MobError | None:
    others = [run_id for run_id in mob.run_ids - mob.started_by_agents if run_id not in wanted]
    if not is_unnamed(mob.mob_id):
        reason = "whose members remember it"
    elif refusal := _objection_to_destroy(mob):
        return refusal
    elif others:
        reason = f"whose members it shares with run {min(others)}"
    elif mob.has_schedule:
        reason = "which has a schedule"
    elif mob.has_open_work:
        reason = "which has open work"
    else:
        return None
    run_id = min((run_id for run_id in mob.run_ids if run_id in wanted), default="")
    return MobError(
        f"run {run_id} is in mob {mob.mob_id}, {reason}, so it cannot go alone; "
        "destroy the mob to remove all of it",
        code="shared_mob",
        mob_id=mob.mob_id,
    )


def _objection_to_prune(before: float, mob: StoredMob) -> MobError | None:
    """What is damaged may be unfinished, so it is left for `rm`."""
    if mob.is_damaged or mob.last_active > before:
        return MobError(f"mob {mob.mob_id} has changed", code="mob_busy", mob_id=mob.mob_id)
    return _objection_to_rm(mob.run_ids, mob)

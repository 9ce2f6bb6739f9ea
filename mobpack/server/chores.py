"""A server's chores: removing old runs, compacting the store, and giving memory back."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from mobpack.platform.collecting import give_back_memory
from mobpack.server.service import Service
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.state.feed import timestamp
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.summaries import stored_summaries


async def shrink_after_bursts(service: Service) -> None:
    """Whenever many runs have ended since the last time, and the server has fallen quiet."""
    ended_before = 0
    last_seen = (0, 0)
    while True:
        await asyncio.sleep(limits.QUIET_SECONDS)
        started = service.starts.passed
        at_work = sum(mob.context.family.has_work() for mob in service.runtime.open_mobs())
        ended = started - at_work
        if (started, at_work) == last_seen and ended - ended_before >= limits.BURST_RUNS:
            # The last few mobs lie all over what was freed.
            for mob_id in [mob.id for mob in service.runtime.open_mobs()]:
                await service.release_if_spare(mob_id)
                await asyncio.sleep(0)
            give_back_memory()
            ended_before = ended
        last_seen = (started, at_work)


async def keep_store_tidy(service: Service, keep_runs: timedelta | None) -> None:
    pause = limits.TIDY_SECONDS
    if keep_runs is not None:
        pause = min(pause, max(keep_runs.total_seconds(), limits.WATCH_SECONDS))
    while True:
        with suppress(MobpackError):  # a full or busy store may take it next time
            if keep_runs is not None:
                await remove_old_runs(service, keep_runs)
            await service.runtime.removal.compact_if_due()
        await asyncio.sleep(pause)


async def remove_old_runs(service: Service, older_than: timedelta) -> None:
    """Of this pack only. Their summaries spare the reading of every younger run's mob."""
    runtime = service.runtime
    moment = max(runtime.setup.clock() - older_than.total_seconds(), 0)
    before = timestamp(int(moment * 1000))
    old = {
        root_id(run.mob_id)
        for run in await stored_summaries(runtime.store)
        if run.ended_at is not None and run.ended_at <= before
    }

    async def is_due(mob_id: str) -> bool:
        if mob_id not in old:
            return False
        await asyncio.sleep(0)  # each is read whole, and clients are answered meanwhile
        return await service.reaches(mob_id, owner=True)

    if old:
        await runtime.removal.prune(older_than, reach=is_due, compact=False)

"""A server's chores: removing old runs, compacting the store, and giving memory back."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from mobpack.platform.collecting import give_back_memory
from mobpack.server.service import Service
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import QUIET_MOBS_KEPT_OPEN
from mobpack_runtime.state.feed import timestamp
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.summaries import stored_summaries


async def shrink_after_bursts(service: Service) -> None:
    """Whenever the open mobs have fallen from many to a few, and stayed so."""
    most_open = 0
    last_open = 0
    while True:
        await asyncio.sleep(limits.WATCH_SECONDS)
        now_open = len(service.runtime.open_mobs())
        most_open = max(most_open, now_open)
        if now_open == last_open and most_open - now_open > QUIET_MOBS_KEPT_OPEN:
            for mob in service.runtime.open_mobs():  # these few lie all over what was freed
                await service.release_if_spare(mob.id)
            give_back_memory()
            most_open = now_open
        last_open = now_open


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

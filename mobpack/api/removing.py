"""Removing what is stored, as functions. The CLI calls these. All raise MobpackError."""

import asyncio
from datetime import timedelta

from msgspec import structs

from mobpack.api.forms import plain_form
from mobpack.api.mobs import Host, Storage, open_runtime
from mobpack.platform.caches import trim_caches
from mobpack_runtime.errors import InputError
from mobpack_runtime.runs.removal import PRUNE_AFTER, ListedMob, Removed


async def rm_async(*run_ids: str, storage: Storage | None = None) -> Removed:
    """Remove runs that have ended, leaving no trace of their text in the store's files."""
    if not all(isinstance(run_id, str) for run_id in run_ids):
        raise InputError("give each run's id as an argument of its own: rm(*run_ids)")
    async with open_runtime(Host(storage=storage)) as runtime:
        return await runtime.removal.rm(run_ids)


async def prune_async(
    older_than: timedelta = PRUNE_AFTER, *, storage: Storage | None = None
) -> Removed:
    """Remove old runs that have ended, and what the user's caches have not used for as long."""
    async with open_runtime(Host(storage=storage)) as runtime:
        removed = await runtime.removal.prune(older_than)
    trimmed = await asyncio.to_thread(trim_caches, older_than.total_seconds())
    return structs.replace(removed, freed_bytes=removed.freed_bytes + trimmed)


async def mob_list_async(*, storage: Storage | None = None) -> list[ListedMob]:
    """The stored mobs, but for those that were made for a run."""
    async with open_runtime(Host(storage=storage)) as runtime:
        return await runtime.removal.mob_list()


async def mob_destroy_async(mob_id: str, *, storage: Storage | None = None) -> Removed:
    """Remove a mob with its runs and all else that is stored of it."""
    async with open_runtime(Host(storage=storage)) as runtime:
        return await runtime.removal.mob_destroy(mob_id)


rm = plain_form(rm_async)
prune = plain_form(prune_async)
mob_list = plain_form(mob_list_async)
mob_destroy = plain_form(mob_destroy_async)

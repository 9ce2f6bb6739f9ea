"""The methods that remove or rename what is stored."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import OfMob
from mobpack_runtime.rpc.table import OPERATORS, Done, Params, Result, method
from mobpack_runtime.runs.removal import PRUNE_AFTER, ListedMob, Removed


class RemoveRuns(Params, frozen=True):
    run_ids: list[str]


class RenameRun(Params, frozen=True):
    run_id: str
    title: str


class Prune(Params, frozen=True):
    older_than: Annotated[float, Meta(ge=0, le=1e10)] = PRUNE_AFTER.total_seconds()


class StoredMobList(Result):
    mobs: list[ListedMob]


@method("run/rename", "send_command", OPERATORS, guests=True)
async def run_rename(c: Connection, p: RenameRun) -> Done:
    """Give a run the title under which it is listed. An empty one restores its own."""
    await c.runtime.runs.rename(p.run_id, p.title)
    return Done()


@method("run/rm", "retire", OPERATORS, guests=True)
async def run_rm(c: Connection, p: RemoveRuns) -> Removed:
    """Remove runs that have ended, with their members."""
    return await c.runtime.removal.rm(p.run_ids, reach=c.reaches, compact=not c.is_guest)


@method("run/prune", "retire", OPERATORS)
async def run_prune(c: Connection, p: Prune) -> Removed:
    """Remove the runs with fresh members that ended over `older_than` seconds ago."""
    return await c.runtime.removal.prune(timedelta(seconds=p.older_than), reach=c.reaches)


@method("mob/list_stored", "list", OPERATORS, acts_on="mob_list")
async def mob_list_stored(c: Connection, _: Params) -> StoredMobList:
    """The stored mobs, open or not, but for those that were made for a run."""
    return StoredMobList(await c.runtime.removal.mob_list())


@method("mob/destroy", "retire", OPERATORS, guests=True)
async def mob_destroy(c: Connection, p: OfMob) -> Removed:
    """Remove a mob with its runs, without opening it."""
    return await c.runtime.removal.mob_destroy(p.mob_id, compact=not c.is_guest)

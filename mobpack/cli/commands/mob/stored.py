"""`mobpack mob list` and `mobpack mob destroy`, which open no mob."""

import asyncio
from contextlib import suppress

import click
import msgspec

from mobpack.api.mobs import Host
from mobpack.api.removing import mob_destroy_async, mob_list
from mobpack.cli.options import url_option
from mobpack.cli.output import json_option, note, print_json, print_table
from mobpack.cli.removal_display import show_removed
from mobpack.server.client import line_to, server_of
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.runs.removal import ListedMob, Removed

_HEADER = ("MOB", "STATUS", "TEAM", "MEMBERS", "RUNS", "LAST ACTIVE (UTC)")


@click.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the stored mobs, but for those that were made for a run.

    Example: mobpack mob list
    """
    mobs = mob_list()
    if as_json:
        print_json(mobs)
    elif mobs:
        print_table(_HEADER, [_row(mob) for mob in mobs])
    else:
        note("No mobs yet. `serve` and `run --mob NAME` make one.")


def _row(mob: ListedMob) -> list[object]:
    status = mob.status + (", open" if mob.is_open else "")
    status += ", scheduled" if mob.has_schedule else ""
    last_active = (mob.last_active_at or "")[:19].replace("T", " ")
    return [mob.mob_id, status, mob.name, mob.members, mob.runs, last_active]


@click.command("destroy")
@click.argument("mob")
@url_option
@json_option
def destroy_command(mob: str, url: str | None, as_json: bool) -> None:
    """Remove a mob for good, with its runs, schedules, WorkGraph and grants.

    Example: mobpack mob destroy release-triage
    """
    show_removed(asyncio.run(_destroy(mob, url)), as_json, mob)


async def _destroy(mob: str, url: str | None) -> Removed:
    if url is not None or await _is_served(mob):
        try:
            async with line_to(mob, url, Host(), working=False) as call:
                return msgspec.convert(await call("mob/destroy"), Removed)
        except MobpackError as error:
            if url is not None or error.code != "mob_not_found":  # another pack's server
                raise
    return await mob_destroy_async(mob)


async def _is_served(mob: str) -> bool:
    with suppress(MobpackError):  # a mob that is damaged, or half removed, has no server
        return await server_of(mob, None) is not None
    return False

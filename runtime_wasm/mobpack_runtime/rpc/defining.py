"""Mobs made from a definition that a client sent. Nobody signed it, so it starts with no power."""

from contextlib import aclosing
from typing import Any

from mobpack_runtime.errors import MobError, RefusedError
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.ports import Store
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.state.events import MobCreated
from mobpack_runtime.state.log import read_entries
from mobpack_runtime.state.marks import DEFINED_PREFIX
from mobpack_runtime.team import team_from_definition


async def team_name_of(store: Store, mob_id: str) -> str | None:
    """Read without opening the mob. None if there is no such mob."""
    async with aclosing(read_entries(store, mob_id, 0)) as entries:
        async for _, (_, event) in entries:
            return event.name if isinstance(event, MobCreated) else None
    return None


async def define_mob(c: Connection, definition: dict[str, Any] | str, name: str | None) -> Mob:
    """Raises MobpackError."""
    team = team_from_definition(definition)
    store = c.runtime.store
    # What a pack was granted says nothing here: its `mcp:search` may be another command.
    if refused := [power for power in team.powers if power not in c.definition_powers]:
        raise RefusedError(
            f"the operator has not allowed a client's definition to have: {', '.join(refused)}. "
            "A gateway takes such powers from MOBPACK_ALLOW; a server gives none",
            code="not_granted",
        )
    if name and await team_name_of(store, name) and not await store.get(DEFINED_PREFIX + name):
        raise MobError(f"there is a mob {name!a} already; choose another name", code="mob_exists")
    mob = await c.runtime.open_mob(team, name)
    journal = await c.runtime.journal()
    journal.put(DEFINED_PREFIX + mob.id, b"1")
    await journal.sync()
    return mob

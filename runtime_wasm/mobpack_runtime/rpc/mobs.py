"""The methods that open and read mobs."""

from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Index, OfMob
from mobpack_runtime.rpc.table import Params, Result, method
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.state.mob_state import MobStatus


class CreateMob(Params, frozen=True):
    name: str | None = None


class Events(OfMob, frozen=True):
    after: Index = 0
    limit: Index = MAX_PAGE


class MobSummary(Result):
    mob_id: str
    status: MobStatus


class MobStanding(Result):
    mob_id: str
    status: MobStatus
    cursor: int
    runs: list[str]


class EventPage(Result):
    events: list[PublicEvent]


@method("mob/create", "send_command", acts_on="new_mob")
async def mob_create(c: Connection, p: CreateMob) -> MobSummary:
    """Create an empty mob from the loaded pack, or open the one of that name."""
    mob = await c.runtime.open_mob(c.require_team(), p.name)
    return MobSummary(mob_id=mob.id, status=mob.status)


@method("mob/status", "list", rest="GET /v1/mobs/{mob_id}", guests=True)
async def mob_status(c: Connection, p: OfMob) -> MobStanding:
    """A mob's state, its newest cursor and its unfinished runs."""
    mob = await c.runtime.look_at(p.mob_id)
    return MobStanding(
        mob_id=mob.id, status=mob.status, cursor=mob.cursor, runs=mob.unfinished_runs()
    )


@method(
    "mob/events", "subscribe_events", rest="GET /v1/mobs/{mob_id}/events", mcp=True, guests=True
)
async def events(c: Connection, p: Events) -> EventPage:
    """A page of stored events after a cursor."""
    return EventPage(await (await c.runtime.look_at(p.mob_id)).events(p.after, p.limit))

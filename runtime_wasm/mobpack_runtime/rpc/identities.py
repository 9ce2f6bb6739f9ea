"""The identity plane: members that survive a restart, each under a lease."""

from mobpack_runtime.engine.identities import IdentityPlane, IdentityStatus
from mobpack_runtime.engine.member_specs import MemberSnapshot
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import OfMember, OfMob
from mobpack_runtime.rpc.roster import Spawn
from mobpack_runtime.rpc.table import Done, Result, method


class IdentityList(Result):
    identities: list[IdentityStatus]


async def _plane(c: Connection, p: OfMob) -> IdentityPlane:
    return (await c.runtime.mob(p.mob_id)).identities


@method("identity/list", "list")
async def list_identities(c: Connection, p: OfMob) -> IdentityList:
    """Every durable identity, embodied or not."""
    return IdentityList(await (await c.runtime.look_at(p.mob_id)).identities())


@method("identity/status", "list")
async def status(c: Connection, p: OfMember) -> IdentityStatus:
    """An identity's state, continuity record and lease."""
    return await (await c.runtime.look_at(p.mob_id)).identity(p.identity)


@method("identity/ensure", "send_command")
async def ensure(c: Connection, p: Spawn) -> IdentityStatus:
    """Declare a durable identity, and embody it."""
    return await (await _plane(c, p)).ensure(p.spec)


@method("identity/wake", "send_command")
async def wake(c: Connection, p: OfMember) -> MemberSnapshot:
    """Embody an identity if it is dormant, and give its member."""
    mob = await c.runtime.mob(p.mob_id)
    await mob.identities.embody_if_dormant(p.identity)
    await mob.context.log.journal.sync()
    return mob.get_member(p.identity)


@method("identity/reconcile", "retire")
async def reconcile(c: Connection, p: OfMob) -> IdentityList:
    """Ask the host program for its roster and edges again."""
    return IdentityList(await (await _plane(c, p)).reconcile())


@method("identity/respawn", "retire")
async def respawn(c: Connection, p: OfMember) -> IdentityStatus:
    """Take a new lease and fence token. The session stays."""
    return await (await _plane(c, p)).respawn(p.identity)


@method("identity/reset", "retire")
async def reset(c: Connection, p: OfMember) -> IdentityStatus:
    """Start a new session, as the next generation."""
    return await (await _plane(c, p)).reset(p.identity)


@method("identity/retire", "retire")
async def retire(c: Connection, p: OfMember) -> IdentityStatus:
    """Retire the member. Its record stays, so it can resume."""
    return await (await _plane(c, p)).retire(p.identity)


@method("identity/delete", "retire")
async def delete(c: Connection, p: OfMember) -> Done:
    """Retire the member and erase its record."""
    await (await _plane(c, p)).delete(p.identity)
    return Done()

"""The identity plane: members that survive a restart, each under a lease."""

from mobpack_runtime.engine.identities import IdentityPlane
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.methods import OfMember, OfMob, Spawn
from mobpack_runtime.rpc.table import method


async def _plane(c: Connection, p: OfMob) -> IdentityPlane:
    return (await c.runtime.mob(p.mob_id)).identities


@method("identity/list", OfMob, "list")
async def list_identities(c: Connection, p: OfMob) -> object:
    """Every durable identity, embodied or not."""
    return {"identities": (await _plane(c, p)).list_identities()}


@method("identity/status", OfMember, "list")
async def status(c: Connection, p: OfMember) -> object:
    """An identity's state, continuity record and lease."""
    return (await _plane(c, p)).status(p.identity)


@method("identity/ensure", Spawn, "send_command")
async def ensure(c: Connection, p: Spawn) -> object:
    """Declare a durable identity, and embody it."""
    return await (await _plane(c, p)).ensure(p.spec)


@method("identity/wake", OfMember, "send_command")
async def wake(c: Connection, p: OfMember) -> object:
    """Embody an identity if it is dormant, and give its member."""
    mob = await c.runtime.mob(p.mob_id)
    await mob.identities.embody_if_dormant(p.identity)
    await mob.context.log.journal.sync()
    return mob.get_member(p.identity)


@method("identity/reconcile", OfMob, "retire")
async def reconcile(c: Connection, p: OfMob) -> object:
    """Ask the host program for its roster and edges again."""
    return {"identities": await (await _plane(c, p)).reconcile()}


@method("identity/respawn", OfMember, "retire")
async def respawn(c: Connection, p: OfMember) -> object:
    """Take a new lease and fence token. The session stays."""
    return await (await _plane(c, p)).respawn(p.identity)


@method("identity/reset", OfMember, "retire")
async def reset(c: Connection, p: OfMember) -> object:
    """Start a new session, as the next generation."""
    return await (await _plane(c, p)).reset(p.identity)


@method("identity/retire", OfMember, "retire")
async def retire(c: Connection, p: OfMember) -> object:
    """Retire the member. Its record stays, so it can resume."""
    return await (await _plane(c, p)).retire(p.identity)


@method("identity/delete", OfMember, "retire")
async def delete(c: Connection, p: OfMember) -> object:
    """Retire the member and erase its record."""
    await (await _plane(c, p)).delete(p.identity)
    return {}

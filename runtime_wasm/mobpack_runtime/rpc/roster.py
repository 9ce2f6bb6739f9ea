"""The methods that list a mob's members, and add or remove one."""

from mobpack_runtime.engine.member_specs import MemberSnapshot, MemberSpec
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Fenced, OfMob
from mobpack_runtime.rpc.table import Result, method


class Respawn(Fenced, frozen=True):
    initial_message: str | None = None


class Spawn(OfMob, frozen=True):
    spec: MemberSpec


class MemberList(Result):
    members: list[MemberSnapshot]


class Retired(Result):
    member: MemberSnapshot | None


@method("mob/members", "list", mcp=True, guests=True)
async def members(c: Connection, p: OfMob) -> MemberList:
    """The roster."""
    return MemberList((await c.runtime.look_at(p.mob_id)).list_members())


@method("mob/spawn", "send_command", rest="POST /v1/mobs/{mob_id}/members", mcp=True)
async def spawn(c: Connection, p: Spawn) -> MemberSnapshot:
    """Add a member."""
    c.require_launch(p.spec.launch_mode)
    return await (await c.runtime.mob(p.mob_id)).spawn(p.spec)


@method("mob/retire", "retire", rest="DELETE /v1/mobs/{mob_id}/members/{identity}", mcp=True)
async def retire(c: Connection, p: Fenced) -> Retired:
    """Drain and remove a member."""
    mob = await c.runtime.mob(p.mob_id)
    return Retired(await mob.retire_member(p.identity, fence_token=p.fence_token))


@method("mob/respawn", "retire", rest="POST /v1/mobs/{mob_id}/members/{identity}/respawn", mcp=True)
async def respawn(c: Connection, p: Respawn) -> MemberSnapshot:
    """Give a member a new session, as its next generation."""
    mob = await c.runtime.mob(p.mob_id)
    return await mob.respawn_member(p.identity, p.initial_message, fence_token=p.fence_token)

"""The methods that read and change a mob's members and edges, one at a time."""

from mobpack_runtime.engine.members import MemberSnapshot, MemberSpec
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Fenced, OfMember, OfMob
from mobpack_runtime.rpc.table import Result, method


class Respawn(Fenced, frozen=True):
    initial_message: str | None = None


class Find(OfMob, frozen=True):
    labels: dict[str, str] = {}
    profile: str | None = None
    state: str | None = None


class Spawn(OfMob, frozen=True):
    spec: MemberSpec


class Pair(OfMob, frozen=True):
    a: str
    b: str


class MemberList(Result):
    members: list[MemberSnapshot]


class Retired(Result):
    member: MemberSnapshot | None


class Changed(Result):
    changed: bool


@method("mob/members", "list", mcp=True)
async def members(c: Connection, p: OfMob) -> MemberList:
    """The roster."""
    return MemberList((await c.runtime.look_at(p.mob_id)).list_members())


@method("mob/member", "list", rest="GET /v1/mobs/{mob_id}/members/{identity}")
async def member(c: Connection, p: OfMember) -> MemberSnapshot:
    """One member."""
    return (await c.runtime.look_at(p.mob_id)).get_member(p.identity)


@method("mob/find_members", "list", rest="GET /v1/mobs/{mob_id}/members")
async def find_members(c: Connection, p: Find) -> MemberList:
    """The members that match all that is given."""
    mob = await c.runtime.look_at(p.mob_id)
    return MemberList(mob.find_members(p.labels, profile=p.profile, state=p.state))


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


@method("mob/wire", "wire_topology", rest="POST /v1/mobs/{mob_id}/wire", mcp=True)
async def wire(c: Connection, p: Pair) -> Changed:
    """Let two members write to each other."""
    return Changed(await (await c.runtime.mob(p.mob_id)).wire(p.a, p.b))


@method("mob/unwire", "wire_topology", rest="POST /v1/mobs/{mob_id}/unwire", mcp=True)
async def unwire(c: Connection, p: Pair) -> Changed:
    """Remove an edge."""
    return Changed(await (await c.runtime.mob(p.mob_id)).unwire(p.a, p.b))

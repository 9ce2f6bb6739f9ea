"""The methods with which a program finds mobs and members."""

from mobpack_runtime.engine.member_specs import MemberSnapshot
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.mobs import MobSummary
from mobpack_runtime.rpc.params import OfMember, OfMob
from mobpack_runtime.rpc.roster import MemberList
from mobpack_runtime.rpc.table import Params, Result, method


class Find(OfMob, frozen=True):
    labels: dict[str, str] = {}
    profile: str | None = None
    state: str | None = None


class MobList(Result):
    mobs: list[MobSummary]


@method("mob/member", "list", rest="GET /v1/mobs/{mob_id}/members/{identity}", guests=True)
async def member(c: Connection, p: OfMember) -> MemberSnapshot:
    """One member."""
    return (await c.runtime.look_at(p.mob_id)).get_member(p.identity)


@method("mob/find_members", "list", rest="GET /v1/mobs/{mob_id}/members")
async def find_members(c: Connection, p: Find) -> MemberList:
    """The members that match all that is given."""
    mob = await c.runtime.look_at(p.mob_id)
    return MemberList(mob.find_members(p.labels, profile=p.profile, state=p.state))


@method("mob/list", "list", acts_on="mob_list", rest="GET /v1/mobs", guests=True)
async def mob_list(c: Connection, _: Params) -> MobList:
    """The mobs that this process drives."""
    return MobList([MobSummary(mob.id, mob.status) for mob in c.runtime.open_mobs()])

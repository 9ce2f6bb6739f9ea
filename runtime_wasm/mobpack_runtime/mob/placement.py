"""What an operator can ask about member hosts. The platform supplies the hosts themselves."""

from collections import Counter
from typing import Any

from mobpack_runtime.engine.member_specs import MemberSnapshot
from mobpack_runtime.engine.sessions import MemberHosts
from mobpack_runtime.errors import MobError
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.mob.view import MobView


def directory(runtime: Runtime) -> MemberHosts:
    """Raises MobError."""
    if runtime.setup.hosts is None:
        raise MobError("this runtime cannot place members on hosts", code="placement_unavailable")
    return runtime.setup.hosts


async def _placed(runtime: Runtime) -> list[tuple[Mob, MemberSnapshot]]:
    mobs = runtime.open_mobs()
    for mob in mobs:  # the list grows by each one's children
        mobs += [await runtime.mob(child) for child in list(mob.context.state.children)]
    return [(mob, member) for mob in mobs for member in mob.list_members() if member.host]


async def _answering(runtime: Runtime) -> list[str]:
    hosts = await directory(runtime).bound()
    return [host["host_id"] for host in hosts if host["control_reachability"] == "reachable"]


async def list_hosts(runtime: Runtime) -> list[dict[str, Any]]:
    """Each bound host, with how many members of the open mobs it holds."""
    counts = Counter(member.host for _, member in await _placed(runtime))
    hosts = await directory(runtime).bound()
    return [host | {"materialized_member_count": counts[host["host_id"]]} for host in hosts]


async def reachable_hosts(runtime: Runtime) -> list[str]:
    """Raises MobError if there is none."""
    if found := await _answering(runtime):
        return found
    problem = "no bound host answers" if await directory(runtime).bound() else "no host is bound"
    raise MobError(problem, code="host_unavailable", case="no_hosts")


async def revoke_host(runtime: Runtime, host_id: str) -> list[str]:
    """Stop listening to a host for good, and retire its members in the open mobs."""
    await directory(runtime).revoke(host_id)
    released = []
    for mob, member in await _placed(runtime):
        if member.host == host_id:
            await mob.retire_member(member.identity)
            released.append(member.identity)
    return released


async def route_installs(runtime: Runtime, mob: MobView) -> dict[str, Any]:
    """The controller holds every route, so an edge is outstanding only while a host is away."""
    answering = await _answering(runtime)
    outstanding = []
    for member in mob.list_members():
        if member.host and member.host not in answering:
            for peer in member.wired_to:
                a, b = sorted([member.identity, peer])
                outstanding.append({"edge_a": a, "edge_b": b, "host": member.host})
    return {"complete": not outstanding, "outstanding": outstanding}

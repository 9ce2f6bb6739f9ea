"""What an operator can ask about member hosts. The platform supplies the hosts themselves."""

from collections import Counter
from typing import Any

from mobpack_runtime.engine.setup import HostDirectory
from mobpack_runtime.errors import MobError
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.runtime import Runtime


def directory(runtime: Runtime) -> HostDirectory:
    """Raises MobError."""
    if runtime.setup.hosts is None:
        raise MobError("this runtime cannot place members on hosts", code="placement_unavailable")
    return runtime.setup.hosts


def _placed(runtime: Runtime) -> list[tuple[Mob, str, str]]:
    mobs = runtime.open_mobs()
    for mob in mobs:
        mobs += mob.children.values()
    return [
        (mob, identity, member.spawn.host)
        for mob in mobs
        for identity, member in mob.log.state.members.items()
        if member.spawn.host
    ]


async def list_hosts(runtime: Runtime) -> list[dict[str, Any]]:
    """Each bound host, with how many members of the open mobs it holds."""
    counts = Counter(host for _, _, host in _placed(runtime))
    hosts = await directory(runtime).bound()
    return [host | {"materialized_member_count": counts[host["host_id"]]} for host in hosts]


async def reachable_hosts(runtime: Runtime) -> list[str]:
    """Raises MobError if there is none."""
    hosts = await directory(runtime).bound()
    if found := [h["host_id"] for h in hosts if h["control_reachability"] == "reachable"]:
        return found
    problem = "no bound host answers" if hosts else "no host is bound"
    raise MobError(f"{problem}; see `mobpack hosts list`", code="host_unavailable")


async def revoke_host(runtime: Runtime, host_id: str) -> list[str]:
    """Stop listening to a host for good, and retire its members in the open mobs."""
    await directory(runtime).revoke(host_id)
    released = [(mob, identity) for mob, identity, host in _placed(runtime) if host == host_id]
    for mob, identity in released:
        await mob.retire_member(identity)
    return [identity for _, identity in released]


async def route_installs(runtime: Runtime, mob: Mob) -> dict[str, Any]:
    """The controller holds every route, so an edge is outstanding only while a host is away."""
    hosts = await directory(runtime).bound()
    answering = {h["host_id"] for h in hosts if h["control_reachability"] == "reachable"}
    outstanding = [
        {"edge_a": min(identity, peer), "edge_b": max(identity, peer), "host": member.spawn.host}
        for identity, member in mob.log.state.members.items()
        if member.spawn.host and member.spawn.host not in answering
        for peer in sorted(member.wired)
    ]
    return {"complete": not outstanding, "outstanding": outstanding}

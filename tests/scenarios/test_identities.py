"""Durable identities across restarts."""

import asyncio

from mobpack_runtime.engine.continuity import IdentityHooks
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.member_specs import MemberSpec
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    World,
    flow_team,
    profile,
    step,
    team,
    until,
)


class HostsInName:
    def route(self, local, mob):
        return local


async def test_a_durable_identity_keeps_its_placement_after_a_restart():
    world = World()
    mob = await world.open(team(), hosts=HostsInName())
    await mob.identities.ensure(MemberSpec("d", "w", placement="far"))
    mob = await world.open(team(), hosts=HostsInName())
    assert (await mob.respawn_member("d")).host == "far"
    await world.stop()


async def test_a_lazy_identity_is_embodied_for_a_flow_step(world):
    hooks = Hooks(identity=IdentityHooks(mode="lazy"))
    mob = await world.open(flow_team({"s": step()}), hooks=hooks)
    await mob.identities.ensure(MemberSpec("d", "w"))
    mob = await world.open(flow_team({"s": step()}), hooks=hooks)
    assert (await mob.run()).error is None


async def test_an_identity_serves_after_a_crash_during_its_reset(world):
    gate = Gate()
    mob = await world.open(team(), gate)
    await mob.identities.ensure(MemberSpec("d", "w"))
    await mob.send("d", "hi")
    await gate.reached()
    resetting = asyncio.create_task(mob.identities.reset("d"))
    await until(lambda: mob.get_member("d").state == "retiring")
    resetting.cancel()
    mob = await world.open(team())
    await until(lambda: mob.identities.status("d").state == "active")
    assert (await ask(mob, "d", "go")).status == "completed"


async def test_a_new_version_without_a_durable_members_role_is_no_traceback(world):
    mob = await world.open(team({"w": profile(), "x": profile()}))
    await mob.identities.ensure(MemberSpec("d", "x"))
    assert (await world.open(team())).identities.status("d").state == "broken"

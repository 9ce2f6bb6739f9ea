"""Values of the wrong type or shape, which must leave a mob usable."""

import json

import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.messages import Image, Text
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.state.events import ToolAccess
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    flow_team,
    step,
    team,
    tool,
    until,
)


@pytest.mark.parametrize(
    "fields",
    [
        {"runtime_mode": "autonomous"},
        {"tool_access_policy": ToolAccess("allowlist", ("x",))},
        {"addressable": 1},
    ],
    ids=["runtime_mode", "access", "addressable"],
)
async def test_a_mistyped_spec_does_not_make_the_mob_unopenable(world, fields):
    mob = await world.open(team())
    with pytest.raises(MobpackError):
        await mob.spawn(MemberSpec("a", "w", **fields))
    await mob.close()
    assert (await world.runtime.open_mob(team(), "m")).status == "Running"


async def test_a_decision_given_as_1_does_not_make_the_mob_unopenable(world):
    mob = await world.open(team(), [tool_call("t"), "ok"], tools=[tool("t", Gate(), approval=True)])
    await mob.ensure_member("a", "w")
    await mob.send("a", "hi")
    await until(mob.approvals)
    with pytest.raises(MobpackError):
        await mob.decide(mob.approvals()[0].call_id, 1)
    await world.settle()
    await mob.close()
    assert (await world.runtime.open_mob(team(), "m")).status == "Running"


async def test_a_missing_image_does_not_fail_every_later_turn(world):
    mob = await world.open(team())
    await mob.ensure_member("a", "w")
    with pytest.raises(MobpackError):
        await ask(mob, "a", [Text("look"), Image(path="assets/typo.png")])
    later = await ask(mob, "a", "never mind")
    assert later.status == "completed", later.error


async def test_deeply_nested_json_is_refused_wherever_it_comes_from(world):
    deep = json.loads("[" * 150 + "]" * 150)
    mob = await world.open(flow_team({"s": step(output_format="json")}), json.dumps(deep))
    for operation in mob.spawn(MemberSpec("a", "w", context=deep)), mob.run(params={"x": deep}):
        with pytest.raises(MobpackError, match="nested"):
            await operation
    assert "not JSON" in (await mob.run()).error.message

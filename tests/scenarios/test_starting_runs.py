"""Who gets a run's work, with which tools and under which limits."""

import asyncio

import pytest

from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.state.events import ToolAccess
from tests.scenarios.test_helpers import BOSS
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    flow_team,
    peer,
    profile,
    step,
    team,
    tool,
    until,
)
from tests.virtual_time import pass_time


async def test_two_runs_started_together_both_get_the_whole_role(world):
    async def slow(build):
        await pass_time(0.05)

    crew = flow_team(
        {"s": step(dispatch_mode="fan_out", collection_policy={"type": "all"})},
        extension={"profiles": {"w": {"count": 3}}},
    )
    mob = await world.open(crew, hooks=Hooks(pre_build=slow))
    first = asyncio.create_task(mob.run())
    await until(mob.list_members)
    second = await mob.run()
    assert len((await first).result) == len(second.result) == 3


async def test_a_run_after_a_failed_start_gets_the_whole_role(world):
    failures = ["w-2"]

    async def flaky(build):
        if build.identity in failures:
            raise OSError(failures.pop())

    crew = flow_team(
        {"s": step(dispatch_mode="fan_out", collection_policy={"type": "all"})},
        extension={"profiles": {"w": {"count": 3}}},
    )
    mob = await world.open(crew, hooks=Hooks(pre_build=flaky))
    with pytest.raises(MobpackError):
        await mob.run()
    report = await mob.run()
    assert (report.status, len(report.result)) == ("completed", 3)


async def test_the_next_run_goes_to_the_lead_and_not_to_its_helper(world):
    script = {
        "boss": [tool_call("mob_spawn_member", profile="boss", member_id="aide"), "one", "two"],
        "aide": "from the aide",
    }
    mob = await world.open(team(BOSS), script)
    await mob.run("first")
    assert (await mob.run("second")).result == "two"


async def test_a_flow_that_an_agent_starts_lacks_the_tools_denied_to_it(world):
    ran = []

    async def wipe(*_):
        ran.append(1)

    script = {
        "a": [tool_call("mob_run_flow", flow_id="main"), "ok"],
        "w": [tool_call("wipe"), "ok"],
    }
    crew = flow_team({"s": step()}, BOSS | {"w": profile()})
    mob = await world.open(crew, script, tools=[tool("wipe", wipe)])
    await mob.spawn(MemberSpec("a", "boss", tool_access_policy=ToolAccess("deny_list", ("wipe",))))
    await ask(mob, "a", "go")
    await until(lambda: not mob.context.state.runs)
    assert not ran


async def test_a_call_to_a_tool_that_does_not_exist_is_not_work(world):
    def thank(request):
        if request.messages[-1].role == "tool":
            return "sent"
        other = "b" if request.member == "a" else "a"
        return reply(
            tool_call("no_such_tool"), tool_call("send_message", peer_id=other, body="thanks")
        )

    crew = team(
        {"a": peer(), "b": peer()},
        orchestrator={"profile": "a"},
        wiring={"auto_wire_orchestrator": True},
    )
    report = await world.run(crew, thank, limits={"max_tool_calls": 400})
    assert report.error and report.error.cause == "runaway"


async def test_resume_can_raise_a_limit_to_its_default(world):
    gate = Gate()
    crew = flow_team({"s": step()})
    mob = await world.open(crew, gate, limits={"max_hops": 5})
    run_id = await mob.start_run()
    mob = await world.open(crew, gate, options={"named_limits": ["max_hops"]})
    assert mob.context.state.budgets[run_id].limits.max_hops == 30

"""A model that repeats a failing tool call."""

from itertools import count, cycle

import pytest

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.providers.scripted import reply, tool_call
from tests.scenarios.test_roster import ask
from tests.scenarios.test_work import one_member
from tests.scenarios.world import Gate, said, team, tool

BROKEN = tool_call("broken", a=1, b=2)


def loop_tools():
    attempts = count()

    async def broken(*_):
        raise ToolError(f"attempt {next(attempts)} failed")

    async def steady(*_):
        return "pending"

    return [tool("broken", broken), tool("steady", steady)]


@pytest.mark.parametrize(
    "calls",
    [
        [BROKEN],
        [BROKEN, tool_call("broken", b=2, a=1)],
        [BROKEN, tool_call("broken", a=3)],
        [BROKEN, tool_call("steady")],
        [reply(*[BROKEN] * 12)],
    ],
)
async def test_a_loop_is_warned_of_and_then_stopped(world, calls):
    lines = cycle(calls)
    limits = {"max_tool_calls": 100}
    mob = await one_member(world, lambda _: next(lines), tools=loop_tools(), limits=limits)
    result = await ask(mob, "a", "go")
    assert result.status == "failed"
    assert "tool_loop" in result.error
    assert "'broken'" in result.error
    assert len(world.model.requests) < 20
    assert any("Do not repeat" in said(request) for request in world.model.requests)


async def test_a_model_that_heeds_the_warning_goes_on_and_each_turn_counts_afresh(world):
    def script(request):
        return "gave up" if "Do not repeat" in said(request) else BROKEN

    mob = await one_member(world, script, tools=loop_tools())
    for _ in range(4):
        assert (await ask(mob, "a", "go")).output == "gave up"
    assert len(world.model.requests) == 16


@pytest.mark.parametrize(
    "calls",
    [
        [tool_call("steady")] * 30,
        [call for edit in range(15) for call in (BROKEN, tool_call("steady", edit=edit))],
        [tool_call("broken", guess=number) for number in range(30)],
    ],
)
async def test_polling_and_honest_attempts_go_on(world, calls):
    mob = await one_member(world, [*calls, "done"], tools=loop_tools())
    assert (await ask(mob, "a", "go")).output == "done"
    assert not any("Do not repeat" in said(request) for request in world.model.requests)


async def test_the_count_outlasts_a_restart(world):
    gate = Gate()
    mob = await one_member(world, [*[BROKEN] * 6, gate], tools=loop_tools())
    ref = await mob.send("a", "go")
    await gate.reached()
    await world.stop(hosts_too=True)
    mob = await world.open(team(), [BROKEN] * 2, tools=loop_tools())
    assert "tool_loop" in (await mob.wait_work(ref)).error

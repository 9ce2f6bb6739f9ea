"""Cancellation that comes at an odd moment or from an odd place."""

import asyncio

from mobpack_runtime.providers.scripted import tool_call
from tests.scenarios.world import (
    Gate,
    flow_team,
    step,
    tool,
)


async def test_hard_cancel_returns_when_the_turn_ends_by_itself_meanwhile(world):
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    await mob.start_run()
    await gate.reached()
    gate.open()
    await mob.hard_cancel("__flow_w_main")
    assert not mob.get_member("__flow_w_main").busy


async def test_a_model_that_raises_cancelled_fails_its_turn(world):
    async def shared_task_was_cancelled(request):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    mob = await world.open(flow_team({"s": step()}), shared_task_was_cancelled)
    assert (await mob.wait_run(await mob.start_run(), 10)).status == "failed"


async def test_a_read_only_tool_that_raises_cancelled_is_not_run_for_ever(world):
    calls = []

    async def look(*_):
        calls.append(1)
        raise asyncio.CancelledError

    crew = flow_team({"s": step()})
    await world.run(crew, [tool_call("look"), "ok"], tools=[tool("look", look, read_only=True)])
    assert len(calls) == 1

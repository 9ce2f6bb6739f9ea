"""Time spent suspended counts towards no limit of a run."""

import pytest

from tests.scenarios.world import World, flow_team, step
from tests.virtual_time import now, on_virtual_time, pass_time, suspend

DAY = 24 * 3600
TWO_STEPS = flow_team({"a": step(timeout_ms=60_000), "b": step(after=["a"], timeout_ms=60_000)})


async def slow_model(_):
    for _ in range(20):
        await pass_time(1)
    return "done"


async def started(world, clock, max_seconds):
    mob = await world.open(TWO_STEPS, slow_model, clock=clock, limits={"max_seconds": max_seconds})
    return mob, await mob.start_run()


@on_virtual_time
async def test_a_step_and_its_run_outlast_a_suspension():
    world = World()
    mob, run_id = await started(world, now, max_seconds=100)
    suspend(DAY, after=5)
    assert (await mob.wait_run(run_id)).status == "completed"
    await world.stop()


@pytest.mark.parametrize(("max_seconds", "status"), [(100, "completed"), (38, "failed")])
@on_virtual_time
async def test_a_resume_counts_the_time_awake_though_the_wall_clock_ran_on(max_seconds, status):
    """While a laptop is closed, the loop's clock stands and the wall clock does not."""
    slept = 0

    def wall_clock():
        return now() + slept

    world = World()
    _, run_id = await started(world, wall_clock, max_seconds)
    await pass_time(19.5)
    slept = DAY
    await pass_time(5)
    mob = await world.open(TWO_STEPS, slow_model, clock=wall_clock)
    assert (await mob.wait_run(run_id)).status == status
    await world.stop()

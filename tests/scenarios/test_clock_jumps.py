"""Schedules go on whatever the clock does, and none is accepted that cannot fire."""

from datetime import UTC, datetime

import pytest

from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.runs.service import RunRequest
from tests.scenarios.test_schedules import ALONE, after, create, crew, outcomes
from tests.scenarios.world import results
from tests.services.helpers import Clock, every, message, once

YEAR = 365 * 24 * 3600
EACH_MINUTE = {"type": "calendar", "timezone": "UTC", "minute": {"kind": "any"}}


@pytest.mark.parametrize("trigger", [every(60), EACH_MINUTE], ids=["interval", "calendar"])
@pytest.mark.parametrize("jumps", [[-YEAR], [YEAR, -YEAR], [60, -3600]], ids=str)
async def test_a_schedule_keeps_its_rhythm_after_the_clock_jumps(world, trigger, jumps):
    clock = Clock()
    mob, schedules = await crew(world, clock)
    await schedules.create(trigger, message())
    for jump in jumps:
        await after(jump, mob, clock)
    before = len(await outcomes(mob))
    for _ in range(3):
        await after(60, mob, clock)
    assert (await outcomes(mob))[before:][-3:] == ["started"] * 3


async def test_a_small_step_back_fires_nothing_twice(world):
    clock = Clock()
    mob, schedules = await crew(world, clock)
    await schedules.create(
        {"type": "calendar", "timezone": "UTC", "hour": 1, "minute": 0}, message()
    )
    for step in 3600, -1800, 1800:
        await after(step, mob, clock)
    assert await outcomes(mob) == ["started"]


async def test_a_start_that_was_asked_for_is_not_brought_forward(world):
    clock = Clock()
    mob, schedules = await crew(world, clock)
    await schedules.create(every(60, start_at_utc="2031-01-01T00:00:00Z"), message())
    for _ in range(3):
        await after(60, mob, clock)
    assert await outcomes(mob) == []


@pytest.mark.parametrize(("policy", "outcome"), [(None, "started"), ({"type": "skip"}, "misfired")])
async def test_a_late_once_fires_unless_skip_was_asked_for(world, policy, outcome):
    clock = Clock()
    mob, schedules = await crew(world, clock)
    due = datetime.fromtimestamp(clock.now + 60, UTC)
    await schedules.create(once(due), message(), misfire_policy=policy)
    await after(7 * 24 * 3600, mob, clock)
    assert await outcomes(mob) == [outcome]


@pytest.mark.parametrize(("name", "error"), [(None, "mob_not_kept"), ("kept", None)])
async def test_a_reminder_is_refused_in_a_mob_that_ends_with_its_run(world, name, error):
    model = ScriptedModel([create(), "told"])
    await world.open(ALONE, model, options={"ends_with_run": True})
    run = await world.runtime.runs.start(ALONE, RunRequest(prompt="remind me", mob=name))
    await run.wait()
    assert results(model.requests[-1])[0].get("error") == error

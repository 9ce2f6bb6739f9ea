import asyncio

import pytest

from tests.scenarios.world import World


@pytest.fixture
async def world():
    world = World()
    yield world
    await world.stop()
    await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}, "a closed runtime left a task"

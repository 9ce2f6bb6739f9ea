import asyncio

import pytest

from tests.scenarios.world import World
from tests.virtual_time import VirtualLoop


def pytest_asyncio_loop_factories():
    return {"virtual": VirtualLoop}


@pytest.fixture
async def world():
    world = World()
    yield world
    await world.stop()
    await world.settle()
    assert asyncio.all_tasks() == {asyncio.current_task()}, "a closed runtime left a task"

import asyncio

import pytest

from mobpack_runtime.engine.roster import Roster
from tests.hosts.brokers import broker
from tests.hosts.placed_world import PlacedWorld


@pytest.fixture(scope="session")
def nats_url(tmp_path_factory):
    with broker(tmp_path_factory.mktemp("nats")) as url:
        yield url


@pytest.fixture
async def world(nats_url, monkeypatch):
    world, spawn = PlacedWorld(nats_url), Roster.spawn

    def spawn_placed(roster, spec, **more):
        is_ours = roster._log.journal.store is world.store
        return spawn(roster, world.place(spec) if is_ours else spec, **more)

    monkeypatch.setattr(Roster, "spawn", spawn_placed)
    yield world
    await world.stop(hosts_too=True)
    await asyncio.sleep(0.01)
    assert asyncio.all_tasks() == {asyncio.current_task()}, "a closed host left a task"

import asyncio

import pytest

from mobpack_runtime.engine.roster import Roster
from tests.hosts.brokers import broker
from tests.hosts.placed_world import PlacedWorld
from tests.hosts.traffic import watch_traffic
from tests.virtual_time import VirtualLoop, is_virtual, next_pass, settle


def pytest_asyncio_loop_factories(item):
    is_scenario = item.path.name == "test_scenarios.py" or "world" in item.fixturenames
    if is_scenario and not item.get_closest_marker("real_time"):
        return {"virtual": VirtualLoop}
    return {"real": asyncio.new_event_loop}


@pytest.fixture(scope="session")
def nats_url(tmp_path_factory):
    with broker(tmp_path_factory.mktemp("nats")) as url:
        yield url


@pytest.fixture
async def world(nats_url, monkeypatch):
    if is_virtual():
        watch_traffic(monkeypatch)
    world = PlacedWorld(nats_url)
    spawn = Roster.spawn

    def spawn_placed(roster, spec, **more):
        is_ours = roster._log.journal.store is world.store
        return spawn(roster, world.place(spec) if is_ours else spec, **more)

    monkeypatch.setattr(Roster, "spawn", spawn_placed)
    yield world
    await world.stop(hosts_too=True)
    await (settle() if is_virtual() else next_pass())
    assert asyncio.all_tasks() == {asyncio.current_task()}, "a closed host left a task"

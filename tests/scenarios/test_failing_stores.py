"""A store that refuses a commit."""

import asyncio

import pytest

from mobpack_runtime.errors import StoreError
from mobpack_runtime.rpc import Connection
from tests.scenarios.test_closing import stops_after
from tests.scenarios.world import (
    Gate,
    UnsteadyStore,
    World,
    flow_team,
    step,
    team,
)


async def test_a_failing_commit_reaches_the_stream_and_spares_those_who_read_runs():
    world, turn = World(UnsteadyStore()), Gate()
    mob = await world.open(flow_team({"s": step()}), turn)
    rpc = Connection(world.runtime, None)
    stream = {"stream_id": (await rpc.call("stream/open", {"mob_id": "m"})).stream_id}
    run_id = await mob.start_run()
    await turn.reached()
    world.store.slow = full = Gate()
    world.store.full = True
    turn.open()
    await full.reached()
    reading = asyncio.gather(world.runtime.runs.summaries(), world.runtime.runs.get(run_id))
    await world.settle()
    full.open()
    (listed,), report = await reading
    assert listed.status == report.status == "interrupted"
    assert (await rpc.call("stream/next", stream)).events
    with pytest.raises(StoreError, match="no room"):
        await rpc.call("stream/next", stream)
    world.store.full = False
    assert (await world.runtime.runs.wait(run_id)).result == "done"
    await world.stop()


async def test_a_run_can_be_read_while_its_mob_is_slow_to_close_on_a_full_store():
    world, turn, stopping = World(UnsteadyStore()), Gate(), Gate(None)
    mob = await world.open(flow_team({"s": step()}), turn, features=[stops_after(stopping)])
    run_id = await mob.start_run()
    await turn.reached()
    closing = asyncio.create_task(mob.close())
    await stopping.reached()
    world.store.full = True
    mob.context.log.journal.put("note", b"1")
    try:
        assert (await world.runtime.runs.get(run_id)).ended_at is None
    finally:
        stopping.open()
        await closing
    await world.stop()


async def test_a_mob_that_is_opening_as_the_store_fails_can_be_opened_again():
    world, loading = World(UnsteadyStore()), Gate([])
    mob = await world.open(team())
    scan, world.store.scan = world.store.scan, loading
    opening = asyncio.create_task(world.runtime.open_mob(team(), "other"))
    await loading.reached()
    world.store.scan, world.store.full = scan, True
    with pytest.raises(StoreError):
        await mob.ensure_member("a", "w")
    loading.open()
    with pytest.raises(StoreError):
        await opening
    world.store.full = False
    other = await world.runtime.open_mob(team(), "other")
    assert (await other.ensure_member("a", "w")).identity == "a"
    await world.stop()

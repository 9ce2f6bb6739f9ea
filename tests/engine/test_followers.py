"""A stream on a mob that is not open here."""

import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.rpc import Connection
from mobpack_runtime.state.ids import lock_name
from tests.scenarios.world import Gate, World, flow_team, step, team


async def open_stream(runtime, **params):
    connection = Connection(runtime, None)
    opened = await connection.call("stream/open", {"mob_id": "m", **params})
    return connection.streams[opened.stream_id]


async def read_until(stream, last_type):
    events = []
    while last_type not in [event["kind"]["type"] for event in events]:
        batch = await stream.next_batch(20)
        assert batch
        events += batch
    return events


async def test_a_stream_follows_a_mob_that_another_process_drives():
    world = World()
    mob = await world.open(flow_team({"s": step()}))
    async with world.another_runtime() as looker:
        from_start = await open_stream(looker, after=0)
        await mob.spawn(MemberSpec("a", "w"))
        from_now = await open_stream(looker)
        cursor = from_now.cursor
        await mob.run()
        assert await read_until(from_start, "flow_completed") == await mob.events()
        assert await read_until(from_now, "flow_completed") == await mob.events(cursor)
        assert cursor == 2 and not looker.open_mobs()
    assert from_start.closed
    await world.stop()


async def test_a_stream_resumes_nothing_and_misses_no_delta_once_the_mob_is_opened():
    world, turn = World(), Gate("all of the answer")
    mob = await world.open(flow_team({"s": step()}), turn)
    run_id = await mob.start_run()
    await turn.reached()
    await world.stop()
    turn.open()
    async with world.another_runtime() as runtime:
        stream = await open_stream(runtime, after=0)
        events = await stream.next_batch()
        assert not await world.store.is_locked(lock_name("m")) and turn.entered == 1
        await runtime.runs.wait(run_id)
        events += await read_until(stream, "flow_completed")
        stored = await (await runtime.look_at("m")).events()
    deltas = [event["kind"] for event in events if event["kind"]["type"] == "text_delta"]
    assert "".join(delta["delta"] for delta in deltas) == "all of the answer"
    assert [event for event in events if event["cursor"]] == stored


async def test_a_stream_ends_when_another_process_destroys_its_mob():
    world = World()
    mob = await world.open(team())
    async with world.another_runtime() as looker:
        stream = await open_stream(looker)
        await mob.destroy()
        while await stream.next_batch(20):
            pass
        assert stream.closed
        with pytest.raises(MobError, match="there is no mob"):
            await open_stream(looker)
    await world.runtime.close()

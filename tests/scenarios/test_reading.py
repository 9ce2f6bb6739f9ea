"""Reading a mob or a run changes nothing, and works while another process drives it."""

import asyncio

from mobpack_runtime.rpc import Connection
from tests.scenarios.world import (
    Gate,
    flow_team,
    heard,
    step,
)


async def test_reading_a_mob_neither_needs_its_lock_nor_resumes_it(world):
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    await mob.start_run()
    await gate.reached()
    async with world.another_runtime() as other:
        rpc, member = Connection(other, None), {"mob_id": "m", "identity": "__flow_w_main"}
        assert (await rpc.call("mob/member", member)).busy
        await world.stop()
        assert (await rpc.call("mob/history", member)).total == 1
        assert (await rpc.call("mob/events", {"mob_id": "m"})).events
        listings = await asyncio.gather(other.runs.summaries(), other.runs.summaries())
        assert [run.status for (run,) in listings] == ["interrupted"] * 2
    assert gate.entered == 1


async def test_reading_a_history_does_not_disturb_the_process_that_drives_it(world):
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    run_id = await mob.start_run()
    await gate.reached()
    async with world.another_runtime() as other:
        assert await heard(await other.look_at("m"), "__flow_w_main") == ["go"]
    gate.open()
    assert (await mob.wait_run(run_id, 10)).result == "done"
    assert (gate.entered, gate.cancelled) == (1, 0)

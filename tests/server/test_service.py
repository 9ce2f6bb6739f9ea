"""A server's own chores, on a store that is full or slow."""

import asyncio

from mobpack.server.address import Address, announced, live_servers
from mobpack.server.connection import ServedConnection
from mobpack.server.service import Service
from mobpack_runtime.limits import server as limits
from tests.scenarios.world import Gate, UnsteadyStore, World, flow_team, step, until
from tests.virtual_time import on_virtual_time


@on_virtual_time
async def test_every_run_carries_on_once_a_full_store_has_room(monkeypatch):
    monkeypatch.setattr(limits, "WATCH_MAX_SECONDS", 0.1)
    world, turn, said = World(store := UnsteadyStore()), Gate(), []
    crew = flow_team({"s": step()})
    await world.open(crew, turn)
    runs = [await (await world.runtime.open_mob(crew)).start_run() for _ in range(3)]
    await turn.reached(3)
    await world.open(crew, "done")
    store.full = True
    watching = asyncio.create_task(Service(world.runtime, crew, "m", said.append).watch())
    await until(lambda: store.refusals >= 20)
    assert len(said) == len({*said}) and not [line for line in said if "Carrying on" in line]
    store.full = False
    await until(lambda: sum("Carrying on" in line for line in said) == 3)
    watching.cancel()
    assert [(await world.runtime.runs.wait(run_id)).result for run_id in runs] == ["done"] * 3
    await world.stop()


@on_virtual_time
async def test_a_full_store_does_not_spoil_a_stop():
    store = UnsteadyStore()
    async with announced(store, Address("m", "crew", "http://127.0.0.1:1", "token")):
        store.full = True
    assert await live_servers(store) == []


@on_virtual_time
async def test_a_drain_ends_only_after_a_finished_run_is_stored_and_answered(monkeypatch):
    monkeypatch.setattr(limits, "COALESCE_SECONDS", 0)
    monkeypatch.setattr(limits, "LAST_ANSWERS_SECONDS", 600)
    world, turn = World(store := UnsteadyStore()), Gate()
    mob = await world.open(flow_team({"s": step()}), turn)
    service, run_id = Service(world.runtime, mob.team, "m", print), await mob.start_run()
    await turn.reached()
    waiting = asyncio.create_task(
        ServedConnection(service, "rpc").call("run/wait", {"run_id": run_id})
    )
    await world.settle()
    store.slow = Gate()
    turn.open()
    await until(lambda: not mob.context.state.runs)
    asyncio.get_running_loop().call_later(0.05, store.slow.open)
    await service.drain(600)
    assert waiting.done() and waiting.result().status == "completed"
    await world.stop()


@on_virtual_time
async def test_a_call_that_meets_the_release_of_a_named_mob_opens_it_again():
    world, crew = World(store := UnsteadyStore()), flow_team({"s": step()})
    await world.open(crew)
    named = await world.runtime.open_mob(crew, "nightly")
    service, store.slow = Service(world.runtime, crew, "m", print), Gate()
    named.context.log.journal.put("note", b"1")  # so that closing has a commit to wait for
    watching = asyncio.create_task(service.watch())
    await until(lambda: named.closed)
    params = {"mob_id": "nightly", "spec": {"identity": "a", "profile": "w"}}
    spawning = asyncio.create_task(ServedConnection(service, "rpc").call("mob/spawn", params))
    await world.settle()
    store.slow.open()
    assert (await spawning).identity == "a"
    watching.cancel()
    await world.stop()

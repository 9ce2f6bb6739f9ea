"""Operations that overlap a close, a destroy or a crash."""

import asyncio
import contextlib
import copy

import pytest

from mobpack_runtime.engine.features import Feature
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits.runs import QUIET_MOBS_KEPT_OPEN
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.state.summaries import CANCEL_PREFIX
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import (
    Gate,
    World,
    flow_team,
    step,
    team,
    tool,
    until,
)
from tests.virtual_time import next_pass, pass_time, wall_clock


async def test_a_closed_mob_refuses_identity_calls(world):
    mob = await world.open(team())
    await mob.close()
    with pytest.raises(MobpackError):
        await mob.identities.ensure(MemberSpec("d", "w"))


async def test_close_during_resume_loses_no_work(world):
    slow, turn = Gate(None), Gate()

    async def hook(build):
        if build.reviving:
            await slow()

    mob = await world.open(team(), turn, hooks=Hooks(pre_build=hook))
    await mob.ensure_member("a", "w")
    work = await mob.send("a", "hi")
    await turn.reached()
    await mob.stop()
    resuming = asyncio.create_task(mob.resume())
    await slow.reached()
    await mob.close()
    slow.open()
    await asyncio.gather(resuming, return_exceptions=True)
    await world.settle()
    turn.open()
    mob = await world.runtime.open_mob(team(), "m")
    assert (await mob.wait_work(work, 10)).status == "completed"


async def test_a_start_is_not_closed_as_spare_while_it_spawns():
    async def slow(build):
        await pass_time(0.2)  # an MCP server or a host answering

    crew = flow_team({"s": step()})
    async with Runtime(
        store=MemoryStore(),
        model=ScriptedModel("ok"),
        hooks=Hooks(pre_build=slow),
        clock=wall_clock(),
    ) as runtime:

        async def one():
            run = await runtime.runs.start(crew, RunRequest(prompt="x"))
            return (await run.wait()).status

        ended = await asyncio.gather(*(one() for _ in range(50)), return_exceptions=True)
    bad = [e for e in ended if e != "completed"]
    assert not bad, (len(bad), bad[0])


def stops_after(gate):
    class Slow(Feature):
        async def stop(self):
            await gate()

    return lambda mob: Slow()


async def _half_destroyed(world):
    """The store as a kill leaves it while `destroy` waits for a feature to stop."""
    gate, stopping = Gate(), Gate(None)
    mob = await world.open(flow_team({"s": step()}), gate, features=[stops_after(stopping)])
    run_id = await mob.start_run()
    await gate.reached()
    destroying = asyncio.create_task(mob.destroy())
    await stopping.reached()
    await mob.context.log.journal.sync()
    left = copy.deepcopy(world.store)
    left._locks.clear()
    stopping.open()
    await destroying
    await world.stop()
    world.runtime = Runtime(store=left, model=ScriptedModel("ok"))
    return run_id


async def test_the_name_of_a_half_destroyed_mob_can_be_used(world):
    await _half_destroyed(world)
    assert (await world.runtime.open_mob(team(), "m")).list_members() == []


async def test_cancel_ends_after_a_crash_in_destroy(world):
    run_id = await _half_destroyed(world)
    store, tries = world.runtime.store, []
    lock = store.lock

    async def counted(name):
        tries.append(name)
        assert len(tries) < 1000, "cancel_run spins"
        return await lock(name)

    store.lock = counted
    with contextlib.suppress(MobpackError):
        await world.runtime.runs.resume(run_id)
    with contextlib.suppress(MobpackError):
        await world.runtime.runs.cancel(run_id)
    assert await world.runtime.runs.summaries() == []


async def test_reset_returns_when_the_mob_is_closed_meanwhile(world):
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    await mob.start_run()
    await gate.reached()
    resetting = asyncio.create_task(mob.reset())
    await next_pass()
    await mob.close()
    done, _ = await asyncio.wait([resetting], timeout=10)
    resetting.cancel()
    assert done


async def test_close_just_after_an_approval_does_not_wait_for_the_tool():
    for ticks in range(6):
        world, gate = World(), Gate()
        tools = [tool("t", gate, approval=True)]
        mob = await world.open(team(), [tool_call("t"), "ok"], tools=tools)
        await mob.ensure_member("a", "w")
        await mob.send("a", "hi")
        await until(mob.approvals)
        await world.settle()
        deciding = asyncio.create_task(mob.decide(mob.approvals()[0].call_id, True))
        for _ in range(ticks):
            await next_pass()
        late = asyncio.get_running_loop().call_later(0.5, gate.open)  # or close never returns
        await mob.close()
        late.cancel()
        await asyncio.gather(deciding, return_exceptions=True)
        assert gate.entered == gate.cancelled, f"the tool ran to its end in close ({ticks=})"


async def test_a_mob_that_is_asked_for_while_it_closes_as_spare_opens_again():
    stopping = Gate(None)
    crew, features = flow_team({"s": step()}), [stops_after(stopping)]

    async def run(rt):
        return await (await rt.runs.start(crew, RunRequest(prompt="x"))).wait()

    async with Runtime(store=MemoryStore(), model=ScriptedModel("ok"), features=features) as rt:
        oldest, *_ = [await rt.mob((await run(rt)).mob_id) for _ in range(QUIET_MOBS_KEPT_OPEN + 1)]
        one_too_many = asyncio.create_task(run(rt))
        await stopping.reached()
        asked = asyncio.create_task(rt.mob(oldest.id))
        await next_pass()
        stopping.open()
        await one_too_many
        assert oldest.closed
        assert (await (await asked).ensure_member("a", "w")).identity == "a"


async def test_many_runs_share_one_look_for_cancels_and_their_mobs_close_afterwards():
    class Counting(MemoryStore):
        looks = 0

        async def scan(self, prefix):
            self.looks += prefix == CANCEL_PREFIX
            return await super().scan(prefix)

    gate, store, crew = Gate(), Counting(), flow_team({"s": step()})
    async with Runtime(store=store, model=ScriptedModel(gate)) as rt:
        runs = [await rt.runs.start(crew, RunRequest()) for _ in range(2 * QUIET_MOBS_KEPT_OPEN)]
        await store.commit([], {CANCEL_PREFIX + runs[0].run_id: b"1"})
        assert (await runs[0].wait()).status == "canceled"
        assert store.looks < 10
        gate.open()
        await until(lambda: len(rt.open_mobs()) == QUIET_MOBS_KEPT_OPEN)

"""Operations that overlap a close, a crash or each other, and values of the wrong type."""

import asyncio
import contextlib
import copy
import json

import pytest

from mobpack_runtime.engine.continuity import IdentityHooks
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.members import MemberSpec
from mobpack_runtime.errors import MobpackError, StoreError
from mobpack_runtime.limits.runs import QUIET_MOBS_KEPT_OPEN
from mobpack_runtime.messages import Image, Text
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from mobpack_runtime.rpc import Connection
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.state.events import ToolAccess
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.test_helpers import BOSS, CHILD
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    UnsteadyStore,
    World,
    flow_team,
    heard,
    peer,
    profile,
    results,
    step,
    team,
    tool,
    until,
)


def populate(request):
    child = results(request)[0]["mob_id"]
    return tool_call(
        "mob_spawn_member", mob_id=child, profile="k", member_id="kid", initial_message="hi"
    )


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
    await asyncio.sleep(0.05)
    turn.open()
    mob = await world.runtime.open_mob(team(), "m")
    assert (await mob.wait_work(work, 10)).status == "completed"


async def test_a_start_is_not_closed_as_spare_while_it_spawns():
    async def slow(build):
        await asyncio.sleep(0.2)  # an MCP server or a host answering

    crew = flow_team({"s": step()})
    async with Runtime(
        store=MemoryStore(), model=ScriptedModel("ok"), hooks=Hooks(pre_build=slow)
    ) as runtime:

        async def one():
            run = await runtime.runs.start(crew, RunRequest(prompt="x"))
            return (await run.wait()).status

        ended = await asyncio.gather(*(one() for _ in range(50)), return_exceptions=True)
    bad = [e for e in ended if e != "completed"]
    assert not bad, (len(bad), bad[0])


@pytest.mark.parametrize(
    "fields",
    [
        {"runtime_mode": "autonomous"},
        {"tool_access_policy": ToolAccess("allowlist", ("x",))},
        {"addressable": 1},
    ],
    ids=["runtime_mode", "access", "addressable"],
)
async def test_a_mistyped_spec_does_not_make_the_mob_unopenable(world, fields):
    mob = await world.open(team())
    with pytest.raises(MobpackError):
        await mob.spawn(MemberSpec("a", "w", **fields))
    await mob.close()
    assert (await world.runtime.open_mob(team(), "m")).status == "Running"


async def test_a_decision_given_as_1_does_not_make_the_mob_unopenable(world):
    mob = await world.open(team(), [tool_call("t"), "ok"], tools=[tool("t", Gate(), approval=True)])
    await mob.ensure_member("a", "w")
    await mob.send("a", "hi")
    await until(mob.approvals)
    with pytest.raises(MobpackError):
        await mob.decide(mob.approvals()[0].call_id, 1)
    await asyncio.sleep(0.02)
    await mob.close()
    assert (await world.runtime.open_mob(team(), "m")).status == "Running"


async def test_a_missing_image_does_not_fail_every_later_turn(world):
    mob = await world.open(team())
    await mob.ensure_member("a", "w")
    with pytest.raises(MobpackError):
        await ask(mob, "a", [Text("look"), Image(path="assets/typo.png")])
    later = await ask(mob, "a", "never mind")
    assert later.status == "completed", later.error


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


async def test_the_children_of_a_stopped_mob_stay_stopped_after_a_restart(world):
    gate = Gate()
    script = {"boss": [tool_call("mob_create", definition=CHILD), populate, "ok"], "k": gate}
    mob = await world.open(team(BOSS), script)
    await mob.ensure_member("boss", "boss")
    await ask(mob, "boss", "go")
    await gate.reached()
    await mob.stop()
    mob = await world.open(team(BOSS), "working")
    await asyncio.sleep(0.05)
    assert (mob.status, len(world.model.requests)) == ("Stopped", 0)


async def test_an_approval_in_a_child_mob_stops_the_runs_clock(world):
    async def act(*_):
        return "done"

    async def slowly(request):
        await asyncio.sleep(0.3)
        return "ok"

    script = {
        "boss": [tool_call("mob_create", definition=CHILD), populate, "ok"],
        "k": [tool_call("act"), slowly],
    }
    mob = await world.open(
        team(BOSS), script, tools=[tool("act", act, approval=True)], limits={"max_seconds": 2}
    )
    run_id = await mob.start_run("go")
    await until(mob.approvals)
    await asyncio.sleep(2.1)
    await mob.decide(mob.approvals()[0].call_id, True)
    assert (await mob.wait_run(run_id)).error is None


async def test_a_run_that_waits_in_a_child_mob_is_listed_as_parked(world):
    script = {
        "boss": [tool_call("mob_create", definition=CHILD), populate, "ok"],
        "k": [tool_call("act")],
    }
    mob = await world.open(team(BOSS), script, tools=[tool("act", Gate(), approval=True)])
    run_id = await mob.start_run("go")
    await until(mob.approvals)
    await mob.close()
    report = await world.runtime.runs.get(run_id)
    assert (report.status, len(report.approvals)) == ("parked", 1)


async def test_hard_cancel_returns_when_the_turn_ends_by_itself_meanwhile(world, monkeypatch):
    monkeypatch.setattr("mobpack_runtime.limits.runs.CANCEL_GRACE_SECONDS", 0.3)
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    await mob.start_run()
    await gate.reached()
    gate.open()
    await mob.hard_cancel("__flow_w_main")
    assert not mob.get_member("__flow_w_main").busy


async def test_two_runs_started_together_both_get_the_whole_role(world):
    async def slow(build):
        await asyncio.sleep(0.05)

    crew = flow_team(
        {"s": step(dispatch_mode="fan_out", collection_policy={"type": "all"})},
        extension={"profiles": {"w": {"count": 3}}},
    )
    mob = await world.open(crew, hooks=Hooks(pre_build=slow))
    first = asyncio.create_task(mob.run())
    await until(mob.list_members)
    second = await mob.run()
    assert len((await first).result) == len(second.result) == 3


async def test_a_run_after_a_failed_start_gets_the_whole_role(world):
    failures = ["w-2"]

    async def flaky(build):
        if build.identity in failures:
            raise OSError(failures.pop())

    crew = flow_team(
        {"s": step(dispatch_mode="fan_out", collection_policy={"type": "all"})},
        extension={"profiles": {"w": {"count": 3}}},
    )
    mob = await world.open(crew, hooks=Hooks(pre_build=flaky))
    with pytest.raises(MobpackError):
        await mob.run()
    report = await mob.run()
    assert (report.status, len(report.result)) == ("completed", 3)


async def test_the_next_run_goes_to_the_lead_and_not_to_its_helper(world):
    script = {
        "boss": [tool_call("mob_spawn_member", profile="boss", member_id="aide"), "one", "two"],
        "aide": "from the aide",
    }
    mob = await world.open(team(BOSS), script)
    await mob.run("first")
    assert (await mob.run("second")).result == "two"


async def test_a_flow_that_an_agent_starts_lacks_the_tools_denied_to_it(world):
    ran = []

    async def wipe(*_):
        ran.append(1)

    script = {
        "a": [tool_call("mob_run_flow", flow_id="main"), "ok"],
        "w": [tool_call("wipe"), "ok"],
    }
    crew = flow_team({"s": step()}, BOSS | {"w": profile()})
    mob = await world.open(crew, script, tools=[tool("wipe", wipe)])
    await mob.spawn(MemberSpec("a", "boss", tool_access_policy=ToolAccess("deny_list", ("wipe",))))
    await ask(mob, "a", "go")
    await until(lambda: not mob.context.state.runs)
    assert not ran


class HostsInName:
    def route(self, local, mob):
        return local


async def test_a_durable_identity_keeps_its_placement_after_a_restart():
    world = World()
    mob = await world.open(team(), hosts=HostsInName())
    await mob.identities.ensure(MemberSpec("d", "w", placement="far"))
    mob = await world.open(team(), hosts=HostsInName())
    assert (await mob.respawn_member("d")).host == "far"
    await world.stop()


async def test_a_lazy_identity_is_embodied_for_a_flow_step(world):
    hooks = Hooks(identity=IdentityHooks(mode="lazy"))
    mob = await world.open(flow_team({"s": step()}), hooks=hooks)
    await mob.identities.ensure(MemberSpec("d", "w"))
    mob = await world.open(flow_team({"s": step()}), hooks=hooks)
    assert (await mob.run()).error is None


async def test_an_identity_serves_after_a_crash_during_its_reset(world):
    gate = Gate()
    mob = await world.open(team(), gate)
    await mob.identities.ensure(MemberSpec("d", "w"))
    await mob.send("d", "hi")
    await gate.reached()
    resetting = asyncio.create_task(mob.identities.reset("d"))
    await until(lambda: mob.get_member("d").state == "retiring")
    resetting.cancel()
    mob = await world.open(team())
    await until(lambda: mob.identities.status("d").state == "active")
    assert (await ask(mob, "d", "go")).status == "completed"


async def test_a_new_version_without_a_durable_members_role_is_no_traceback(world):
    mob = await world.open(team({"w": profile(), "x": profile()}))
    await mob.identities.ensure(MemberSpec("d", "x"))
    assert (await world.open(team())).identities.status("d").state == "broken"


async def test_a_model_that_raises_cancelled_fails_its_turn(world):
    async def shared_task_was_cancelled(request):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    mob = await world.open(flow_team({"s": step()}), shared_task_was_cancelled)
    assert (await mob.wait_run(await mob.start_run(), 10)).status == "failed"


async def test_a_read_only_tool_that_raises_cancelled_is_not_run_for_ever(world):
    calls = []

    async def look(*_):
        calls.append(1)
        raise asyncio.CancelledError

    crew = flow_team({"s": step()})
    await world.run(crew, [tool_call("look"), "ok"], tools=[tool("look", look, read_only=True)])
    assert len(calls) == 1


async def test_a_call_to_a_tool_that_does_not_exist_is_not_work(world):
    def thank(request):
        if request.messages[-1].role == "tool":
            return "sent"
        other = "b" if request.member == "a" else "a"
        return reply(
            tool_call("no_such_tool"), tool_call("send_message", peer_id=other, body="thanks")
        )

    crew = team(
        {"a": peer(), "b": peer()},
        orchestrator={"profile": "a"},
        wiring={"auto_wire_orchestrator": True},
    )
    report = await world.run(crew, thank, limits={"max_tool_calls": 400})
    assert report.error and report.error.cause == "runaway"


async def test_resume_can_raise_a_limit_to_its_default(world):
    gate = Gate()
    crew = flow_team({"s": step()})
    mob = await world.open(crew, gate, limits={"max_hops": 5})
    run_id = await mob.start_run()
    mob = await world.open(crew, gate, options={"named_limits": ["max_hops"]})
    assert mob.context.state.budgets[run_id].limits.max_hops == 30


async def test_reset_returns_when_the_mob_is_closed_meanwhile(world):
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    await mob.start_run()
    await gate.reached()
    resetting = asyncio.create_task(mob.reset())
    await asyncio.sleep(0)
    await mob.close()
    done, _ = await asyncio.wait([resetting], timeout=10)
    resetting.cancel()
    assert done


async def test_hard_cancel_of_a_turn_inside_mob_destroy_lets_the_run_end(world):
    class Slow(Feature):
        def __init__(self, mob):
            self.child = mob.parent is not None

        async def stop(self):
            if self.child:
                await stopping()  # an MCP server or a shell that takes a moment to end

    stopping, gate = Gate(None), Gate()

    async def destroy(request):
        await gate.reached()
        return tool_call("mob_destroy", mob_id=results(request)[0]["mob_id"])

    script = {
        "boss": [tool_call("mob_create", definition=CHILD), populate, destroy, "ok"],
        "k": gate,
    }
    mob = await world.open(team(BOSS), script, features=[Slow])
    run_id = await mob.start_run("go")
    await stopping.reached()
    await mob.hard_cancel("boss")
    stopping.open()
    assert (await mob.wait_run(run_id, 10)).status == "failed"


async def test_close_just_after_an_approval_does_not_wait_for_the_tool():
    for ticks in range(6):
        world, gate = World(), Gate()
        tools = [tool("t", gate, approval=True)]
        mob = await world.open(team(), [tool_call("t"), "ok"], tools=tools)
        await mob.ensure_member("a", "w")
        await mob.send("a", "hi")
        await until(mob.approvals)
        await asyncio.sleep(0.03)
        deciding = asyncio.create_task(mob.decide(mob.approvals()[0].call_id, True))
        for _ in range(ticks):
            await asyncio.sleep(0)
        late = asyncio.get_running_loop().call_later(0.5, gate.open)  # or close never returns
        await mob.close()
        late.cancel()
        await asyncio.gather(deciding, return_exceptions=True)
        assert gate.entered == gate.cancelled, f"the tool ran to its end in close ({ticks=})"


async def test_reading_a_mob_neither_needs_its_lock_nor_resumes_it(world):
    gate = Gate()
    mob = await world.open(flow_team({"s": step()}), gate)
    await mob.start_run()
    await gate.reached()
    async with world.another_runtime() as other:
        rpc, member = Connection(other, None), {"mob_id": "m", "identity": "__flow_w_main"}
        assert (await rpc.call("mob/member", member)).busy
        await world.stop()
        assert (await rpc.call("mob/history", member))["total"] == 1
        assert (await rpc.call("mob/events", {"mob_id": "m"}))["events"]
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


async def test_a_failing_commit_reaches_the_stream_and_spares_those_who_read_runs():
    world, turn = World(UnsteadyStore()), Gate()
    mob = await world.open(flow_team({"s": step()}), turn)
    rpc = Connection(world.runtime, None)
    stream = await rpc.call("stream/open", {"mob_id": "m"})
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
    assert (await rpc.call("stream/next", stream))["events"]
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
        await asyncio.sleep(0)
        stopping.open()
        await one_too_many
        assert oldest.closed
        assert (await (await asked).ensure_member("a", "w")).identity == "a"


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


async def test_deeply_nested_json_is_refused_wherever_it_comes_from(world):
    deep = json.loads("[" * 150 + "]" * 150)
    mob = await world.open(flow_team({"s": step(output_format="json")}), json.dumps(deep))
    for operation in mob.spawn(MemberSpec("a", "w", context=deep)), mob.run(params={"x": deep}):
        with pytest.raises(MobpackError, match="nested"):
            await operation
    assert "not JSON" in (await mob.run()).error.message

"""What a run and its mob make of the mobs that their agents create."""

from mobpack_runtime.engine.features import Feature
from mobpack_runtime.providers.scripted import tool_call
from tests.scenarios.test_helpers import BOSS, CHILD
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    results,
    team,
    tool,
    until,
)
from tests.virtual_time import pass_time


def populate(request):
    child = results(request)[0]["mob_id"]
    return tool_call(
        "mob_spawn_member", mob_id=child, profile="k", member_id="kid", initial_message="hi"
    )


async def test_the_children_of_a_stopped_mob_stay_stopped_after_a_restart(world):
    gate = Gate()
    script = {"boss": [tool_call("mob_create", definition=CHILD), populate, "ok"], "k": gate}
    mob = await world.open(team(BOSS), script)
    await mob.ensure_member("boss", "boss")
    await ask(mob, "boss", "go")
    await gate.reached()
    await mob.stop()
    mob = await world.open(team(BOSS), "working")
    await pass_time(60)
    assert (mob.status, len(world.model.requests)) == ("Stopped", 0)


async def test_an_approval_in_a_child_mob_stops_the_runs_clock(world):
    async def act(*_):
        return "done"

    async def slowly(request):
        await pass_time(0.3)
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
    await pass_time(60)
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

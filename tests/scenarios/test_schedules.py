import asyncio
from datetime import UTC, datetime

import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.limits import services as limits
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from mobpack_runtime.rpc import Connection
from mobpack_runtime.services import scheduled_mobs
from mobpack_runtime.services.schedules import Schedules
from tests.scenarios.world import (
    Gate,
    flow_team,
    heard,
    profile,
    quiet,
    results,
    said,
    step,
    team,
    tool,
    until,
)
from tests.services.helpers import Clock, every, message, once, refused
from tests.virtual_time import START, pass_time

PLANNER = profile(tools={"schedule": True, "mob": True})
CREW = flow_team({"s": step(message="report on {{ params.topic }}")}, {"w": PLANNER})
ALONE = team({"w": PLANNER})
FLOW = {"type": "flow", "flow_id": "main", "params": {"topic": "sales"}}
MYSELF = {
    "target_kind": "session",
    "type": "current_session",
    "action": {"type": "prompt", "prompt": "wake up"},
}
CATCH_UP = {"type": "catch_up_within", "window_seconds": 3600}


@pytest.fixture
def clock():
    return Clock()


async def crew(world, clock, model="ok", of=CREW, **options):
    mob = await world.open(of, model, clock=clock, **options)
    await mob.ensure_member("a", "w")
    return mob, Schedules.of(mob)


async def after(seconds, mob, clock, *, settle=True):
    clock.now += seconds
    await Schedules.of(mob).fire_due()
    if settle:
        await quiet(mob)
        await until(lambda: not mob.context.state.runs)


async def outcomes(mob, schedule_id="schedule-1"):
    return [occurrence.status for occurrence in await Schedules.of(mob).occurrences(schedule_id)]


def create(trigger=None, target=MYSELF, **fields):
    trigger = trigger or every(60)
    return tool_call("meerkat_schedule_create", trigger=trigger, target=target, **fields)


async def authored(mob, world, identity="a"):
    await mob.wait_work(await mob.send(identity, "plan"))
    return results(world.model.requests_from(identity)[-1])


@pytest.mark.parametrize(
    ("due", "expected"), [("00.000400", ["started"]), ("00.000401", []), ("00.000300", ["started"])]
)
async def test_a_time_is_due_from_its_very_microsecond(world, clock, due, expected):
    clock.set("2030-01-01T00:00:00.000400Z")
    mob, schedules = await crew(world, clock)
    await schedules.create(once(f"2030-01-01T00:00:{due}Z"), message())
    await schedules.fire_due()
    assert await outcomes(mob) == expected


async def test_a_schedule_fires_by_itself_however_often_others_change(world):
    mob = await world.open(team())
    await mob.ensure_member("a", "w")
    schedules = Schedules.of(mob)
    await schedules.create(once(datetime.fromtimestamp(START + 1, UTC)), message())
    other = await schedules.create(every(3600), message())
    async with asyncio.timeout(20):
        while (await schedules.get("schedule-1")).status == "active":
            await schedules.update(other.schedule_id, name="busy")
            await pass_time(0.001)
    (occurrence,) = await schedules.occurrences("schedule-1")
    assert (await mob.wait_work(occurrence.work_ref)).output == "ok"
    assert await heard(mob, "a") == [f"[Scheduled: {occurrence.occurrence_id}]\nwake up"]


async def test_an_interval_runs_a_flow_until_its_end_and_across_restarts(world, clock):
    mob, schedules = await crew(world, clock)
    await schedules.create(every(60, end_at_utc="2030-01-01T01:03:00+01:00"), FLOW)
    for _ in range(10):
        await after(30, mob, clock)
        mob, schedules = await crew(world, clock)
    occurrences = await schedules.occurrences("schedule-1")
    assert [occurrence.due_at_utc.minute for occurrence in occurrences] == [1, 2, 3]
    assert [(await mob.get_run(o.run_id)).status for o in occurrences] == ["completed"] * 3
    assert await heard(mob, "a") == ["report on sales"] * 3
    assert await schedules.occurrences("schedule-1", 2) == occurrences[1:]


@pytest.mark.parametrize("target", [message(), FLOW])
async def test_an_occurrence_shares_a_commit_with_its_work(world, clock, target, monkeypatch):
    mob, schedules = await crew(world, clock)
    await schedules.create(every(60), target)
    commit, commits = world.store.commit, []

    async def watched(rows, documents):
        commits.append(repr((rows, documents)))
        await commit(rows, documents)

    monkeypatch.setattr(world.store, "commit", watched)
    await after(60, mob, clock)
    marks = ("work_queued", "schedule/occurrences/", "schedule/live/")
    assert [all(m in c for m in marks) for c in commits if any(m in c for m in marks)] == [True]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2030-03-30T00:00:00Z", ["03-30 01:30", "03-31 01:30", "04-01 00:30"]),
        ("2030-10-26T00:00:00Z", ["10-26 00:30", "10-27 00:30", "10-28 01:30"]),
    ],
)
async def test_half_past_two_comes_once_on_the_days_that_the_clocks_change(world, start, expected):
    clock = Clock(start)
    mob, schedules = await crew(world, clock)
    trigger = {"type": "calendar", "timezone": "Europe/Berlin", "hour": 2}
    await schedules.create({**trigger, "minute": {"kind": "values", "values": [30]}}, message())
    for half_hours in range(3 * 48):
        await after(1800, mob, clock)
        if half_hours in range(48, 53):  # with a restart at each step of the change
            mob, schedules = await crew(world, clock)
    occurrences = await schedules.occurrences("schedule-1")
    assert [f"{occurrence.at_utc:%m-%d %H:%M}" for occurrence in occurrences] == expected
    assert len(await heard(mob, "a")) == 3


@pytest.mark.parametrize(
    ("away", "settings", "expected"),
    [
        (630, {}, ["started"]),
        (631, {}, ["misfired"]),
        (86_400 * 365 + 100, {}, ["misfired"]),
        (1_900, {"misfire_policy": CATCH_UP}, ["started", "skipped"]),
        (
            86_500,
            {"misfire_policy": CATCH_UP, "overlap_policy": "allow_concurrent"},
            ["misfired", *["started"] * 6],
        ),
    ],
)
async def test_the_policies_decide_on_what_was_missed(world, clock, away, settings, expected):
    _, schedules = await crew(world, clock)
    await schedules.create(every(600), message(), **settings)
    await world.stop()
    clock.now += away
    mob, schedules = await crew(world, clock)
    await after(0, mob, clock)
    assert await outcomes(mob) == expected
    assert len(await heard(mob, "a")) == expected.count("started")
    assert 0 < (await schedules.get("schedule-1")).next_due_utc.timestamp() - clock.now <= 600


async def test_catching_up_is_bounded(world, clock):
    mob, schedules = await crew(world, clock)
    await schedules.create(
        every(1), message(), misfire_policy=CATCH_UP, overlap_policy="allow_concurrent"
    )
    await after(3000, mob, clock)
    assert len(await heard(mob, "a")) == limits.MAX_CATCH_UP
    assert (await outcomes(mob))[-1] == "misfired"


@pytest.mark.parametrize("target", [message(), FLOW])
@pytest.mark.parametrize(
    ("policy", "second"), [("skip_if_running", "skipped"), ("allow_concurrent", "started")]
)
async def test_the_overlap_policy_holds_across_a_restart(world, clock, target, policy, second):
    gate = Gate()
    mob, schedules = await crew(world, clock, gate)
    await schedules.create(every(60), target, overlap_policy=policy)
    await after(60, mob, clock, settle=False)
    mob, _ = await crew(world, clock, gate)
    await after(60, mob, clock, settle=False)
    gate.open()
    await after(0, mob, clock)
    await after(60, mob, clock)
    assert await outcomes(mob) == ["started", second, "started"]


@pytest.mark.parametrize(("policy", "absent"), [("mark_misfired", "misfired"), ("skip", "skipped")])
async def test_a_member_is_found_by_identity_when_the_schedule_fires(world, clock, policy, absent):
    mob, schedules = await crew(world, clock)
    await schedules.create(every(60), message("later"), missing_target_policy=policy)
    await after(60, mob, clock)
    await mob.ensure_member("later", "w")
    await after(60, mob, clock)
    await mob.respawn_member("later")
    await after(60, mob, clock)
    assert await outcomes(mob) == [absent, "started", "started"]
    assert len(await heard(mob, "later")) == 1


async def test_pause_resume_update_and_delete(world, clock):
    mob, schedules = await crew(world, clock)
    name = (await schedules.create(every(60), message(), name="nudge")).schedule_id
    await schedules.pause(name)
    await after(600.5, mob, clock)
    await schedules.resume(name)
    await after(0, mob, clock)
    assert await outcomes(mob) == []
    with refused("flow_not_found"):
        await schedules.update(name, name="lost", target={"type": "flow", "flow_id": "none"})
    assert (await schedules.update(name, target=message(content="new"))).name == "nudge"
    await after(59.5, mob, clock)
    assert said(world.model.requests[-1]).endswith("\nnew")
    with refused("invalid_trigger"):  # that time has been served
        await schedules.update(name, trigger=once("2030-01-01T00:11:00Z"))
    assert await schedules.delete(name) == await schedules.delete(name)
    await after(60, mob, clock)
    assert (await outcomes(mob), await schedules.live()) == (["started"], [])
    with refused("invalid_transition"):
        await schedules.resume(name)


async def test_a_mob_is_listed_and_kept_open_while_it_has_something_to_fire(world, clock):
    mob, schedules = await crew(world, clock)

    async def wanted():
        kept = any(feature.keeps_mob_open() for feature in mob.context.features)
        assert await scheduled_mobs(world.store) == (["m"] if kept else [])
        return kept

    assert not await wanted()
    await schedules.create(every(60), message())
    await world.stop()
    assert await scheduled_mobs(world.store) == ["m"]
    mob, schedules = await crew(world, clock)
    for change, expected in [
        (lambda: schedules.pause("schedule-1"), False),
        (lambda: schedules.resume("schedule-1"), True),
        (mob.stop, False),
        (lambda: after(60, mob, clock), False),
        (mob.resume, True),
        (mob.destroy, False),
    ]:
        await change()
        assert await wanted() == expected
        assert mob.status != "Stopped" or await outcomes(mob) == []


@pytest.mark.parametrize(
    ("trigger", "target", "code", "words"),
    [
        (once("2029-01-01T00:00:00Z"), message(), "invalid_trigger", "it is now 2030-01-01"),
        (once("2031-01-01T00:00:00"), message(), "invalid_params", "timezone"),
        (once("9999-12-31T23:59:59-12:00"), message(), "invalid_trigger", "years"),
        (every(0), message(), "invalid_params", "every_seconds"),
        (every(60, hour=9), message(), "invalid_trigger", "has no hour"),
        ({"type": "calendar", "hour": 9}, message(), "invalid_trigger", "minute and timezone"),
        (every(60), message(content=" "), "invalid_target", "needs a message"),
        (every(60), message(content="x" * 100_001), "invalid_target", "100000 bytes"),
        (every(60), message(mob_id="other"), "mob_not_found", "other"),
        (every(60), MYSELF, "invalid_target", "member_id"),
        (every(60), {**FLOW, "params": {}}, "invalid_params", "params.topic"),
    ],
)
async def test_a_bad_schedule_is_refused_with_its_cause(world, clock, trigger, target, code, words):
    _, schedules = await crew(world, clock)
    with refused(code, words):
        await schedules.create(trigger, target)
    assert await schedules.live() == []


async def test_an_agent_manages_its_own_schedules_and_no_others(world, clock):
    def on(action, schedule_id="schedule-2", **fields):
        return tool_call(f"meerkat_schedule_{action}", schedule_id=schedule_id, **fields)

    script = [
        *(create(), on("pause"), on("update", name="mine"), on("resume"), on("occurrences")),
        *(on("get", "schedule-1"), on("delete", "schedule-1"), tool_call("meerkat_schedule_list")),
        *("planned", on("delete"), "awake"),
    ]
    mob, schedules = await crew(world, clock, script)
    await schedules.create(every(9000), message())
    *_, unseen, kept, listed = await authored(mob, world)
    assert unseen["error"] == kept["error"] == "schedule_not_found"
    (own,) = listed["schedules"]
    assert (own["name"], own["status"], own["target"]["member_id"]) == ("mine", "active", "a")
    assert listed["now_utc"] == "2030-01-01T00:00:00Z"
    await after(60, mob, clock)
    assert (await heard(mob, "a"))[-1].endswith(", set by a]\nwake up")
    assert [schedule.schedule_id for schedule in await schedules.live()] == ["schedule-1"]


async def test_an_agent_targets_only_what_it_can_reach_then_and_later(world, clock):
    targets = [message("stranger"), message("peer", mob_id="other"), message("peer"), FLOW]
    model = ScriptedModel({"a": [*(create(target=t) for t in targets), "planned", "ok", "ok"]})
    mob, _ = await crew(world, clock, model)
    await mob.spawn_many([MemberSpec("peer", "w"), MemberSpec("stranger", "w")])
    await world.runtime.open_mob(CREW, "other")
    await mob.wire("a", "peer")
    made = await authored(mob, world)
    assert [r.get("error") for r in made] == ["access_denied", "mob_not_found", None, None]
    await after(60, mob, clock)
    await mob.unwire("a", "peer")
    await after(60, mob, clock)
    assert await outcomes(mob) == ["started", "misfired"]
    assert await outcomes(mob, "schedule-2") == ["started", "started"]


async def test_a_helper_cannot_schedule_a_flow(world, clock):
    model = ScriptedModel(
        a=[tool_call("delegate", task="try"), "done"], w=[create(target=FLOW), "refused"]
    )
    mob, _ = await crew(world, clock, model)
    await authored(mob, world)
    assert results(model.requests_from("helper-1")[-1])[0]["error"] == "access_denied"


async def test_a_scheduled_turn_has_no_tool_that_its_authors_turn_lacked(world, clock):
    danger = Gate()
    narrow = flow_team({"s": step(allowed_tools=["meerkat_schedule_create"])}, {"w": PLANNER})
    script = [create(target=FLOW), create(), "planned", tool_call("danger"), "tried"]
    mob, _ = await crew(world, clock, script, narrow, tools=[tool("danger", danger)])
    await mob.run()
    await after(60, mob, clock)
    flow, _, attempt = results(world.model.requests[-1])
    assert (flow["error"], attempt["error"]) == ("access_denied", "unknown_tool")


def costing(tokens, *parts):
    return reply(*parts, input_tokens=tokens)


async def test_an_agents_schedules_spend_only_what_its_run_left(world, clock):
    def busy(request):
        """Each scheduled turn also tries to get a new budget through a new schedule."""
        return costing(100, create()) if said(request).endswith("wake up") else "ok"

    script = [costing(600, create()), tool_call("conclude_objective", outcome="planned")]
    mob = await world.open(ALONE, script, clock=clock, limits={"max_tokens": 1000})
    assert (await mob.run("plan", model="gpt-chosen")).result == "planned"
    spent = 0
    for _ in range(8):
        mob = await world.open(ALONE, busy, clock=clock)  # with the default limit of millions
        await after(60, mob, clock)
        assert {request.model for request in world.model.requests} <= {"gpt-chosen"}
        spent += 100 * sum(said(request).endswith("wake up") for request in world.model.requests)
    assert spent == 400
    schedules = await Schedules.of(mob).live()
    assert len(schedules) > 1 and {schedule.status for schedule in schedules} == {"paused"}
    assert "budget" in schedules[0].reason
    await Schedules.of(mob).resume("schedule-1")
    await after(60, mob, clock)
    assert said(world.model.requests[0]).endswith("wake up")


async def test_an_agents_scheduled_flows_count_as_its_helpers(world, clock):
    script = [create(target=FLOW), "planned", "ok", "ok"]
    mob, schedules = await crew(world, clock, script, limits={"max_helpers": 2})
    await authored(mob, world)
    for _ in range(3):
        await after(60, mob, clock)
    assert await outcomes(mob) == ["started", "started", "failed"]
    assert "max_helpers" in (await schedules.occurrences("schedule-1"))[-1].reason


async def test_cancelling_a_run_pauses_its_schedules_even_with_nobody_driving(world, clock):
    gate = Gate()
    mob = await world.open(ALONE, [create(), gate], clock=clock)
    run_id = await mob.start_run("plan")
    await gate.reached()
    await world.stop()
    async with await world.new_runtime(clock=clock) as other:
        await other.runs.cancel(run_id)
    mob = await world.open(ALONE, clock=clock)
    await after(60, mob, clock)
    (schedule,) = await Schedules.of(mob).live()
    assert schedule.status == "paused" and "cancelled" in schedule.reason
    assert world.model.requests == []


async def test_agents_get_few_schedules_and_slow_ones(world, clock):
    many = [create()] * (limits.MAX_AGENT_SCHEDULES + 1)
    mob, schedules = await crew(world, clock, [create(every(59)), reply(*many), "planned"])
    fast, *made, extra = await authored(mob, world)
    assert (fast["error"], extra["error"]) == ("invalid_trigger", "too_many_schedules")
    assert len(made) == len(await schedules.live())
    await schedules.create(every(1), message())


async def test_a_chain_of_immediate_schedules_is_cut_off(world, clock):
    def again(request):
        return create(once("2030-01-01T00:00:00Z")) if said(request) else "ok"

    mob, schedules = await crew(world, clock, again)
    await authored(mob, world)
    for _ in range(limits.MAX_AGENT_FIRINGS_PER_MINUTE + 2):
        await after(0, mob, clock)
    assert await schedules.live() == []
    assert len(await heard(mob, "a")) == 1 + limits.MAX_AGENT_FIRINGS_PER_MINUTE


async def test_an_agent_schedules_work_in_a_mob_that_it_created(world, clock):
    def in_child(make):
        return lambda request: make(results(request)[0]["mob_id"])

    script = [
        tool_call("mob_create", definition={"id": "sub", "profiles": {"w": PLANNER}}),
        in_child(lambda m: tool_call("mob_spawn_member", mob_id=m, profile="w", member_id="kid")),
        in_child(lambda m: create(target=message("kid", mob_id=m))),
        "planned",
    ]
    model = ScriptedModel(a=script, kid=[create(once("2030-01-01T00:01:30Z")), "ok", "ok"])
    mob, _ = await crew(world, clock, model)
    await authored(mob, world)
    await after(60, mob, clock)
    await after(30, mob, clock)
    (child_id,) = mob.context.state.children
    child = await world.runtime.mob(child_id)
    assert len(await heard(child, "kid")) == 2
    await child.destroy()
    await after(30, mob, clock)
    assert await outcomes(mob) == ["started", "misfired"]


async def test_schedules_over_rpc(world, clock):
    mob, _ = await crew(world, clock)
    connection = Connection(world.runtime, None)

    def call(method, **params):
        return connection.call(f"schedule/{method}", {"mob_id": "m", **params})

    made = await call("create", trigger=every(60), target=message(target_kind="mob", mob_id="m"))
    await call("update", schedule_id=made.schedule_id, trigger=once("2030-01-01T00:00:10Z"))
    assert len((await call("list")).schedules) == 1
    await after(10, mob, clock)
    (occurrence,) = (await call("occurrences", schedule_id=made.schedule_id)).occurrences
    assert occurrence.work_ref == "schedule-1@2030-01-01T00:00:10Z"
    with refused("schedule_not_found"):
        await call("pause", schedule_id="schedule-9")

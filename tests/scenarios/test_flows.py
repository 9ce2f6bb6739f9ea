import json

import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.messages import Image, Text
from mobpack_runtime.providers.scripted import reply, tool_call
from tests.scenarios.world import (
    Gate,
    flow_team,
    heard,
    kinds,
    parked,
    profile,
    said,
    step,
    team,
    tool,
    until,
)
from tests.virtual_time import pass_time

THREE = {"profiles": {"w": {"count": 3}}}
OK_SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def node(step_id, *after, mode="all", **more):
    return {
        "kind": "step",
        "step_id": step_id,
        "depends_on": after,
        "depends_on_mode": mode,
        **more,
    }


def loop(name, nodes, until, most=5, after=()):
    return {
        "kind": "repeat_until",
        "loop_id": name,
        "depends_on": after,
        "depends_on_mode": "all",
        "body": {"nodes": nodes},
        "until": until,
        "max_iterations": most,
    }


def eq(path, value=True):
    return {"op": "eq", "path": path, "value": value}


def echo_or_fail(request):
    return ModelError("boom") if said(request) == "fail" else said(request)


async def statuses(mob):
    ends = await kinds(mob, "step_completed", "step_failed", "step_skipped", "step_canceled")
    return {end["step_id"]: end["type"][5:] for end in ends}


async def test_templates_carry_params_and_outputs_and_a_stray_brace_is_text(world):
    steps = {
        "a": step(message='{"n": {"deep": {{ params.n }}}}', output_format="json"),
        "b": step(message="{{steps.a.output.n.deep.1}} {{ steps.a }} {{params.prompt}}", after="a"),
    }
    report = await world.run(flow_team(steps), said, "{{ params.n }}", {"n": [1, "é"]})
    assert report.outputs["b"] == 'é {"n":{"deep":[1,"é"]}} {{ params.n }}'
    assert report.result == {"steps": report.outputs}


@pytest.mark.parametrize(
    ("mode", "policy", "expected"),
    [
        ("fan_out", {"type": "all"}, None),
        ("fan_out", {"type": "any"}, "w-3"),
        ("fan_out", {"type": "quorum", "n": 2}, {"w-1": "w-1", "w-3": "w-3"}),
        ("fan_out", {"type": "quorum", "n": 3}, None),
        ("fan_in", {"type": "any"}, [{"target": n, "output": n} for n in ("w-3", "w-1")]),
        ("one_to_one", {"type": "all"}, {"w-1": "w-1"}),
    ],
)
async def test_dispatch_modes_and_collection_policies(world, mode, policy, expected):
    async def last(_):
        await until(lambda: not world.mob.get_member("w-3").busy)
        return "w-1"

    crew = flow_team({"s": step(dispatch_mode=mode, collection_policy=policy)}, extension=THREE)
    report = await world.run(crew, {"w-1": last, "w-2": ModelError("boom"), "w-3": "w-3"})
    assert (report.result, report.status) == (expected, "completed" if expected else "failed")


async def test_a_quorum_that_cannot_be_met_aborts(world):
    crew = flow_team(
        {"s": step(collection_policy={"type": "quorum", "n": 2}, failure_policy="continue")}
    )
    assert (await world.run(crew)).error.cause == "insufficient_targets"


async def test_a_failure_skips_dependents_but_not_independent_work(world):
    steps = {
        "bad": step(message="fail", failure_policy="continue"),
        "good": step(),
        "needs_all": step(after=["bad", "good"]),
        "needs_any": step(message="{{ steps.bad }}", after=["bad", "good"], depends_on_mode="any"),
    }
    report = await world.run(flow_team(steps), echo_or_fail)
    assert (report.status, report.outputs) == ("completed", {"good": "go", "needs_any": "null"})
    assert (await statuses(world.mob))["needs_all"] == "skipped"
    await world.mob.reset()
    steps["bad"]["failure_policy"] = "escalate"
    report = await world.run(flow_team(steps), echo_or_fail)
    assert (report.error.message, len(report.outputs)) == ("step 'bad' failed: boom", 2)


async def test_branch_siblings_are_tried_in_turn_and_an_unrelated_end_releases_none(world):
    gate, always = Gate(), {"op": "and", "exprs": []}
    steps = {
        "off": step(branch="b", condition=eq("params.prompt", "other")),
        "fails": step(message="fail", branch="b", condition=always, failure_policy="continue"),
        "wins": step("slow", branch="b", condition=always),
        "loses": step(branch="b", condition=always),
        "unrelated": step("third"),
    }

    async def after_wins_began(_):
        await gate.reached()
        return "ok"

    roles = dict.fromkeys(("w", "slow", "third"), profile())
    mob = await world.open(
        flow_team(steps, roles), {"w": echo_or_fail, "slow": gate, "third": after_wins_began}
    )
    run_id = await mob.start_run("task")
    await until(lambda: mob.get_member("__flow_third_main").turns)
    gate.open()
    assert list((await mob.wait_run(run_id)).outputs) == ["unrelated", "wins"]
    assert (await statuses(mob))["loses"] == "skipped"


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [
        (eq("params.n", 1), True),
        (eq("params.n", 1.0), False),
        (eq("params.n", True), False),
        ({"op": "in", "path": "params.s", "values": [1, "b"]}, True),
        ({"op": "gt", "path": "params.n", "value": 0.5}, True),
        ({"op": "lt", "path": "params.s", "value": "a"}, False),
        ({"op": "not", "expr": {"op": "or", "exprs": []}}, True),
        ({"op": "or", "exprs": [eq("params.n", 1), eq("params.absent")]}, True),
        ({"op": "gt", "path": "params.s", "value": 1}, "internal"),
        (eq("params.absent"), "internal"),
    ],
)
async def test_conditions(world, condition, outcome):
    crew = flow_team({"s": step(condition=condition)})
    report = await world.run(crew, params={"n": 1, "s": "b"})
    assert (report.error.cause if report.error else bool(report.outputs)) == outcome


def review_loop(most=5):
    steps = {
        "draft": step(message="improve {{ steps.review }}"),
        "review": step("judge", "check {{ steps.draft }}", output_format="json"),
        "final": step(message="{{ loops.l.iterations.0.steps.draft }} / {{ steps.draft }}"),
    }
    body = {"draft": node("draft"), "review": node("review", "draft")}
    root = {
        "nodes": {"l": loop("l", body, eq("steps.review.ok"), most), "final": node("final", "l")}
    }
    return flow_team(steps, {"w": profile(), "judge": profile()}, root)


async def test_a_loop_repeats_until_its_condition_holds_and_resumes_in_the_middle(world):
    gate = Gate()
    mob = await world.open(review_loop(), {"w": ["v1", "v2"], "judge": [{"ok": False}, gate]})
    run_id = await mob.start_run()
    await gate.reached()
    assert said(world.model.requests[2]) == 'improve {"ok":false}'
    await world.stop(hosts_too=True)
    mob = await world.open(
        review_loop(), {"w": ["v3", said], "judge": [{"ok": False}, {"ok": True}]}
    )
    assert (await mob.wait_run(run_id)).outputs == {"final": "v1 / v3"}
    assert said(world.model.requests[0]) == "check v2"
    world.model.assert_finished()


async def test_a_loop_that_never_settles_fails(world):
    report = await world.run(review_loop(most=2), {"w": "v", "judge": {"ok": False}})
    assert (
        report.error.message == "loop 'l' failed: its condition was still false after 2 iterations"
    )
    await world.mob.reset()
    script = {"w": "v", "judge": {"ok": False}}
    report = await world.run(review_loop(most=10**9), script, limits={"max_loop_iterations": 3})
    assert report.error.cause == "loop_limit"


@pytest.mark.parametrize(
    ("limits", "cause"), [({"max_active_frames": 1}, None), ({"max_frame_depth": 1}, "internal")]
)
async def test_nested_loops_under_frame_limits(world, limits, cause):
    inner = loop("inner", {"s": node("s")}, eq("steps.s", "ok"))
    root = {"nodes": {"outer": loop("outer", {"inner": inner}, eq("steps.s", "ok"))}}
    report = await world.run(flow_team({"s": step()}, root=root, limits=limits), ["no", "ok"])
    assert (report.error and report.error.cause) == cause


async def test_max_active_nodes_holds(world):
    active, seen = set(), []

    async def count(request):
        active.add(request.member)
        await pass_time(1)
        seen.append(len(active))
        active.remove(request.member)
        return "ok"

    roles = dict.fromkeys("abcde", profile())
    crew = flow_team({name: step(name) for name in roles}, roles, limits={"max_active_nodes": 2})
    assert len((await world.run(crew, count)).outputs) == 5
    assert max(seen) == 2


async def test_a_reply_schema_is_shown_and_a_mismatch_goes_back_twice(world):
    crew = flow_team(
        {"s": step()}, extension={"flows": {"main": {"reply_schemas": {"s": OK_SCHEMA}}}}
    )
    report = await world.run(crew, ["prose", {"ok": 1}, 'Here:\n```json\n{"ok": true}\n```'])
    assert report.result == {"ok": True}
    assert world.model.requests[0].output_schema["required"] == ["ok"]
    assert "is not of type 'boolean'" in said(world.model.requests[-1])
    report = await world.run(crew, "prose")
    assert (report.status, len(world.model.requests)) == ("failed", 3)


async def test_an_expected_schema_applies_to_the_aggregate(world):
    fields = {"collection_policy": {"type": "all"}, "expected_schema_ref": json.dumps(OK_SCHEMA)}
    report = await world.run(flow_team({"s": step(**fields)}), [{"ok": True}])
    assert "'ok' is a required property" in report.error.message
    assert world.model.requests[0].output_schema == {}


async def test_failed_turns_and_bad_json_are_retried_but_timeouts_are_not(world):
    gate = Gate()
    steps = {"a": step(output_format="json"), "b": step(after="a", timeout_ms=1000)}
    crew = flow_team(steps, limits={"max_step_retries": 2})
    report = await world.run(crew, [ModelError("boom"), "prose", "[1]", gate])
    assert report.outputs == {"a": [1]}
    assert report.error.message == (
        "step 'b' failed: no answer within 1 s; give the step a longer timeout_ms"
    )
    assert (gate.entered, gate.cancelled) == (1, 1)


async def test_waiting_for_a_person_does_not_time_a_step_out(world):
    async def pay(*_):
        return "paid"

    crew = flow_team({"a": step(timeout_ms=1500)}, limits={"max_flow_duration_ms": 1600})
    mob = await world.open(crew, [tool_call("pay"), "end"], tools=[tool("pay", pay, approval=True)])
    run_id = await mob.start_run()
    await parked(mob)
    await pass_time(60)
    await mob.decide(mob.approvals()[0].call_id, True)
    assert (await mob.wait_run(run_id)).result == "end"


async def test_the_deadline_aborts_and_finished_steps_keep_their_status(world):
    crew = flow_team({"a": step(), "b": step(after="a")}, limits={"max_flow_duration_ms": 1500})
    report = await world.run(crew, ["one", Gate()])
    assert (report.status, report.outputs) == ("failed", {"a": "one"})
    assert await statuses(world.mob) == {"a": "completed", "b": "canceled"}


async def test_a_spent_budget_stops_calls_that_still_wait_for_their_provider(world):
    gate = Gate()

    async def spend(_):
        await gate.reached(2)
        return reply("ok", input_tokens=100)

    crew = flow_team(
        {"s": step(dispatch_mode="fan_out", collection_policy={"type": "all"})}, extension=THREE
    )
    report = await world.run(crew, {"w-1": spend, "*": gate}, limits={"max_tokens": 100})
    assert (report.error.cause, gate.cancelled) == ("budget_exhausted", 2)


async def test_a_tool_overlay_lasts_one_turn_and_needs_a_turn_driven_member(world):
    steps = {"a": step(allowed_tools=["x", "y"], blocked_tools=["y"]), "b": step(after="a")}
    tools = [tool(name, Gate()) for name in "xyz"]
    await world.run(flow_team(steps), tools=tools)
    offered = [[spec.name for spec in request.tools] for request in world.model.requests]
    assert offered == [["x"], ["x", "y", "z"]]
    await world.mob.spawn(MemberSpec("A", "w", runtime_mode="autonomous_host"))
    assert "turn_driven" in (await world.mob.run()).error.message


@pytest.mark.parametrize(("mode", "status"), [("advisory", "completed"), ("strict", "failed")])
async def test_topology_takes_the_last_matching_rule(world, mode, status):
    rules = [
        {"from_role": "lead", "to_role": "w", "allowed": True},
        {"from_role": "*", "to_role": "w", "allowed": False},
    ]
    crew = flow_team(
        {"s": step()},
        {"lead": profile(), "w": profile()},
        orchestrator={"profile": "lead"},
        topology={"mode": mode, "rules": rules},
    )
    assert (await world.run(crew)).status == status
    assert len(await kinds(world.mob, "topology_violation")) == 1


async def test_the_supervisor_hears_as_the_threshold_is_crossed_and_nobody_is_retired(world):
    async def late(_):
        await until(lambda: world.model.requests_from("boss"))
        return "ok"

    steps = {"a": step(message="fail"), "b": step(message="fail"), "slow": step("slow")}
    roles = dict.fromkeys(("w", "slow", "boss"), profile())
    crew = flow_team(steps, roles, supervisor={"role": "boss", "escalation_threshold": 2})
    report = await world.run(crew, {"w": echo_or_fail, "slow": late, "boss": ["noted"]})
    assert (report.error.cause, len(world.mob.list_members())) == ("step_error", 3)
    (told,) = await heard(world.mob, "__flow_boss_main")
    assert told.endswith("step 'b' failed: boom")


async def test_a_message_may_be_blocks(world):
    image = {"type": "image", "media_type": "image/png", "data": "aGk="}
    crew = flow_team({"s": step(message=[{"type": "text", "text": "{{ params.prompt }}"}, image])})
    await world.run(crew)
    assert world.model.requests[0].messages[0].blocks == (Text("task"), Image("image/png", "aGk="))


async def test_a_run_that_cannot_work_is_refused_before_any_call(world):
    steps = {"a": step(), "b": step(message="{{ params.zone }}", after="a")}
    mob = await world.open(team(flows={"x": {"steps": steps}, "y": {"steps": steps}}))
    for arguments, remedy in (
        ({}, "no flow is named main.*x, y"),
        ({"flow": "z"}, "x, y"),
        ({"flow": "x"}, "needs .*params.zone"),
    ):
        with pytest.raises(InputError, match=remedy):
            await mob.run(**arguments)
    assert (mob.list_members(), await world.runtime.runs.summaries()) == ([], [])
    root = {"nodes": {"l": loop("l", {"a": node("a"), "b": node("b", "a")}, eq("steps.b"))}}
    with pytest.raises(InputError, match=r"needs .*params.zone"):
        await world.run(flow_team(steps, root=root))


async def test_a_stored_run_can_be_read_and_cancelled_without_driving_it(world):
    gate, crew = Gate(), flow_team({"a": step(), "b": step(after="a")})
    mob = await world.open(crew, ["one", gate])
    run_id = await mob.start_run()
    await gate.reached()
    await mob.close()
    assert [run.status for run in await world.runtime.runs.summaries()] == ["interrupted"]
    assert (await world.runtime.runs.get(run_id)).outputs == {"a": "one"}
    assert (await world.runtime.runs.cancel(run_id)).status == "canceled"
    events = [event["kind"]["type"] async for event in world.runtime.runs.events(run_id)]
    assert (events[0], events[-1]) == ("flow_started", "flow_canceled")
    assert (await world.run(crew, ["1", "2"])).outputs == {"a": "1", "b": "2"}

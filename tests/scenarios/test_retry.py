"""A failed run keeps its id and its finished steps, and goes on."""

import pytest

from mobpack_runtime.errors import InputError, MobError, ModelError, RefusedError
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.rpc import Connection
from mobpack_runtime.runs.service import RunRequest
from tests.scenarios.test_flows import THREE, eq, loop, node
from tests.scenarios.world import flow_team, kinds, profile, said, step, team

DOWN = ModelError("the server is down")
CHAIN = {
    "a": step(message="a"),
    "b": step(message="b after {{ steps.a }}", after=["a"]),
    "c": step(message="c after {{ steps.b }}", after=["b"]),
}


def asked(world):
    return [said(request) for request in world.model.requests]


async def retried(world, run_id, limits=None):
    return await (await world.runtime.runs.retry(run_id, limits)).wait()


async def test_only_what_failed_or_was_skipped_for_it_is_done_again(world):
    failed = await world.run(flow_team(CHAIN), [reply("A", input_tokens=5), DOWN])
    assert (failed.status, failed.outputs) == ("failed", {"a": "A"})

    await world.open(flow_team(CHAIN), ["B", reply("C", input_tokens=2)])
    report = await retried(world, failed.run_id)

    assert (report.run_id, report.status, report.error) == (failed.run_id, "completed", None)
    assert report.outputs == {"a": "A", "b": "B", "c": "C"}
    assert asked(world) == ["b after A", "c after B"]
    assert report.accounting["usage_total"]["total_tokens"] == 7
    assert (report.retries, report.started_at) == (1, failed.started_at)
    assert await world.runtime.runs.get(report.run_id) == report
    events = [event["kind"]["type"] async for event in world.runtime.runs.events(report.run_id)]
    assert [kind for kind in events if kind.startswith("flow_")] == [
        "flow_started",
        "flow_failed",
        "flow_retried",
        "flow_completed",
    ]


async def test_a_loop_goes_on_in_the_iteration_that_failed(world):
    steps = {
        "draft": step(message="draft after {{ steps.review }}"),
        "review": step(message="review {{ steps.draft }}"),
        "publish": step(message="publish {{ steps.draft }}"),
    }
    body = {"draft": node("draft"), "review": node("review", "draft")}
    nodes = {"l": loop("l", body, eq("steps.review", "good")), "publish": node("publish", "l")}
    crew = flow_team(steps, root={"nodes": nodes})
    failed = await world.run(crew, ["one", "poor", "two", DOWN])

    await world.open(crew, ["poor", "three", "good", "out"])
    report = await retried(world, failed.run_id)

    assert report.status == "completed"
    assert asked(world) == ["review two", "draft after poor", "review three", "publish three"]


async def test_replies_that_a_fan_out_has_had_are_not_paid_for_again(world):
    spread = step(dispatch_mode="fan_out", collection_policy={"type": "all"})
    crew = flow_team({"s": spread}, extension=THREE)
    failed = await world.run(crew, {"w-2": DOWN, "*": "first"})

    await world.open(crew, "second")
    report = await retried(world, failed.run_id)

    assert report.outputs["s"] == {"w-1": "first", "w-2": "second", "w-3": "first"}
    assert [request.member for request in world.model.requests] == ["w-2"]


async def test_a_step_that_its_condition_skipped_stays_skipped(world):
    steps = {**CHAIN, "never": step(after=["a"], condition=eq("steps.a", "other"))}
    failed = await world.run(flow_team(steps), ["A", DOWN])
    mob = await world.open(flow_team(steps))
    await retried(world, failed.run_id)
    skips = [skip["step_id"] for skip in await kinds(mob, "step_skipped")]
    assert skips.count("never") == 1


async def test_a_spent_budget_needs_a_higher_limit_which_beats_the_packs_and_lasts(world):
    crew = flow_team(CHAIN, defaults={"budget": {"max_tokens": 10}})
    costly = reply("x", input_tokens=10)
    failed = await world.run(crew, costly)
    assert failed.error.cause == "budget_exhausted"

    again = await retried(world, failed.run_id)
    assert (again.error.cause, len(world.model.requests)) == ("budget_exhausted", 1)

    await world.runtime.runs.retry(failed.run_id, {"max_tokens": 100})
    mob = await world.open(crew, costly)  # a restart must not bring the pack's budget back
    report = await mob.wait_run(failed.run_id)
    assert (report.status, report.retries) == ("completed", 2)
    assert report.accounting["usage_total"]["total_tokens"] == 30


async def test_the_lead_of_a_conversation_is_given_its_task_again(world):
    failed = await world.run(team({"w": profile()}), DOWN, prompt="Count the geese")
    mob = await world.open(team({"w": profile()}), "twelve")
    report = await mob.retry_run(failed.run_id)
    assert (report.status, report.result) == ("completed", "twelve")
    assert [message.text for message in world.model.requests[0].messages] == ["Count the geese"]


async def test_a_lead_that_had_begun_is_told_why_it_stopped(world):
    failed = await world.run(team(), [tool_call("peers"), DOWN, "twelve"], prompt="Count")
    assert (await retried(world, failed.run_id)).result == "twelve"
    task, *_, note = world.model.requests[-1].messages
    assert (task.text, "the server is down" in note.text) == ("Count", True)


async def test_what_cannot_be_retried_is_refused_and_left_as_it_is(world):
    failed = await world.run(flow_team(CHAIN), ["A", DOWN, "A", "B", "C"])
    done = await world.mob.run("again")
    with pytest.raises(MobError, match="is completed, and only a failed run"):
        await retried(world, done.run_id)
    with pytest.raises(InputError, match="max_wishes"):
        await retried(world, failed.run_id, {"max_wishes": 3})
    await world.open(flow_team({"other": step()}))
    with pytest.raises(MobError, match="another version"):
        await retried(world, failed.run_id)
    assert await world.runtime.runs.get(failed.run_id) == failed


async def test_over_rpc_only_the_owner_raises_a_limit(world):
    failed = await world.run(flow_team(CHAIN), ["A", DOWN, "B", "C"])
    of_run = {"run_id": failed.run_id}
    client = Connection(world.runtime, None, scopes=["send_command"])
    with pytest.raises(RefusedError, match="only the owner"):
        await client.call("run/retry", of_run | {"limits": {"max_tokens": 10**9}})
    await client.call("run/retry", of_run)
    await client.call("run/retry", of_run)  # a repeated request starts nothing more
    assert (await client.call("run/wait", of_run)).outputs == {"a": "A", "b": "B", "c": "C"}


@pytest.mark.parametrize("crew", [flow_team({"b": step(message="the task")}), team()])
async def test_a_request_that_the_budget_kept_from_the_model_is_shown_once(world, crew):
    await world.open(crew, limits={"max_tokens": 0})
    run = await world.runtime.runs.start(crew, RunRequest(prompt="the task", mob="m"))
    assert (await run.wait()).error.cause == "budget_exhausted"
    assert (await retried(world, run.run_id)).error.cause == "budget_exhausted"
    assert (await retried(world, run.run_id, {"max_tokens": 1000})).status == "completed"

    (request,) = world.model.requests
    assert [message.text for message in request.messages] == ["the task"]


async def test_a_step_that_is_tried_again_keeps_its_work_and_has_its_message_once(world):
    crew = flow_team({"b": step(message="the task")})
    failed = await world.run(crew, [tool_call("peers"), DOWN, DOWN])
    await retried(world, failed.run_id)
    await world.stop()
    await world.open(crew)
    assert (await retried(world, failed.run_id)).status == "completed"

    task, call, result, note = world.model.requests[-1].messages
    assert (task.text, call.role, result.role) == ("the task", "assistant", "tool")
    assert "Go on" in note.text and "withdrawn" not in note.text

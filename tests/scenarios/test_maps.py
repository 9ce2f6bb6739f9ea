"""Steps that run once for each item of a list, code steps, and their failures and restarts."""

from collections import Counter

import msgspec
import pytest
from msgspec import structs

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.runs import MAP_FAILURES_IN_A_ROW
from mobpack_runtime.providers.scripted import reply
from mobpack_runtime.team.definition.extension import Extension
from mobpack_runtime.team.definition.types import Flow
from tests.scenarios.test_flows import eq, loop, node
from tests.scenarios.world import Gate, kinds, parked, said, step, team, tool, until

EXTRA_KEYS = ("kind", "tool", "arguments", "for_each", "concurrency")
DOWN = ModelError("down")


def crew(steps, root=None, schemas=None, **fields):
    """As `mobpack.toml` compiles to, where a step may also have `EXTRA_KEYS`."""
    plain = {
        name: {key: value for key, value in written.items() if key not in EXTRA_KEYS}
        for name, written in steps.items()
    }
    extras = {
        name: {key: written[key] for key in EXTRA_KEYS if key in written}
        for name, written in steps.items()
    }
    flow = {"steps": extras, "result": list(steps)[-1], "reply_schemas": schemas or {}}
    made = team(**fields)
    flows = {"main": msgspec.convert({"steps": plain, "root": root}, Flow)}
    return structs.replace(
        made,
        definition=structs.replace(made.definition, flows=flows),
        extension=msgspec.convert({"format_version": 2, "flows": {"main": flow}}, Extension),
    )


def each(message="{{ item }}", of="params.items", **fields):
    return step(message=message, for_each=of, **fields)


def code(arguments, **fields):
    return step(role="", message="", kind="code", tool="f", arguments=arguments, **fields)


def offering(run, **flags):
    """The options that give code steps a tool `f`."""

    class Offer(Feature):
        async def tool_for_step(self, name):
            return tool(name, run, **flags)

    return {"features": [lambda mob: Offer()]}


def shout(request):
    return said(request).upper()


async def retried(world, report):
    return await (await world.runtime.runs.retry(report.run_id)).wait()


async def test_results_keep_the_items_order_and_each_conversation_is_fresh(world):
    first = Gate("0: A")

    async def model(request):
        assert len(request.messages) == 1
        return await first() if said(request) == "0: a" else shout(request)

    mob = await world.open(crew({"m": each("{{ index }}: {{ item.x }}", concurrency=2)}), model)
    run_id = await mob.start_run(params={"items": [{"x": letter} for letter in "abcd"]})
    await until(lambda: len(world.model.requests) == 4)
    first.open()

    assert (await mob.wait_run(run_id)).result == ["0: A", "1: B", "2: C", "3: D"]
    progress = [(done["done"], done["count"]) for done in await kinds(mob, "item_completed")]
    assert progress == [(1, 4), (2, 4), (3, 4), (4, 4)]


async def test_no_more_than_concurrency_are_under_way_and_no_limit_counts_items(world):
    gate = Gate()
    limits = {"max_helpers": 0, "max_tool_calls": 0}
    mob = await world.open(crew({"m": each(concurrency=3)}), gate, limits=limits)
    run_id = await mob.start_run(params={"items": list(range(10))})
    await gate.reached(3)
    await world.settle()
    assert gate.entered == 3
    gate.open()
    report = await mob.wait_run(run_id)
    assert (report.result, report.warnings) == (["done"] * 10, [])


async def test_a_later_step_addresses_the_roles_own_member_and_reads_the_list(world):
    spread = {"dispatch_mode": "fan_out", "collection_policy": {"type": "all"}}
    steps = {"m": each(), "after": step(message="{{ steps.m.1.n }}", after=["m"], **spread)}
    schemas = {"m": {"type": "object"}}

    def model(request):
        return {"n": int(said(request)) * 2} if request.output_schema else said(request)

    report = await world.run(crew(steps, schemas=schemas), model, params={"items": [1, 2]})
    assert report.outputs == {"m": [{"n": 2}, {"n": 4}], "after": {"__flow_w_main": "4"}}


async def test_an_empty_list_gives_an_empty_list(world):
    report = await world.run(crew({"m": each()}), [], params={"items": []})
    assert (report.status, report.result) == ("completed", [])


@pytest.mark.parametrize(("items", "named"), [("a, b", "text"), ({"a": 1}, "an object")])
async def test_what_is_no_list_fails_the_step(world, items, named):
    report = await world.run(crew({"m": each()}), [], params={"items": items})
    assert f"for_each needs a list, and params.items is {named}" in report.error.message


async def test_a_failed_item_is_named_and_a_retry_does_only_that(world):
    flow = crew({"m": each()}, limits={"max_step_retries": 1})

    def model(request):
        return DOWN if said(request) == "b" else shout(request)

    failed = await world.run(flow, model, params={"items": list("abc")})
    assert failed.error.message == "step 'm' failed: 1 of 3 items failed; item 1: down"
    assert Counter(map(said, world.model.requests)) == {"a": 1, "b": 2, "c": 1}

    await world.open(flow, shout)
    assert (await retried(world, failed)).result == list("ABC")
    assert list(map(said, world.model.requests)) == ["b"]


async def test_a_map_whose_items_all_fail_stops_early(world):
    flow = crew({"m": each(concurrency=1)})
    failed = await world.run(flow, DOWN, params={"items": list(range(100))})
    assert len(world.model.requests) == MAP_FAILURES_IN_A_ROW
    assert failed.error.message.endswith("80 were not started: too many items failed in a row")


async def test_a_restart_redoes_only_the_items_under_way(world):
    gate = Gate()

    async def model(request):
        return await gate() if said(request) in "bd" else shout(request)

    flow = crew({"m": each(concurrency=2)})
    mob = await world.open(flow, model)
    run_id = await mob.start_run(params={"items": list("abcde")})
    await gate.reached(2)
    await world.stop(hosts_too=True)

    mob = await world.open(flow, shout)
    assert (await mob.wait_run(run_id)).result == list("ABCDE")
    assert sorted(map(said, world.model.requests)) == list("bde")


async def test_a_spent_budget_keeps_the_items_that_were_paid_for(world):
    flow = crew({"m": each(concurrency=1)})
    costly = reply("x", input_tokens=5)
    failed = await world.run(flow, costly, params={"items": [1] * 4}, limits={"max_tokens": 10})
    assert failed.error.cause == "budget_exhausted"
    await world.open(flow, "y", limits={"max_tokens": 100})
    assert (await retried(world, failed)).result == ["x", "x", "y", "y"]


async def test_cancelling_ends_every_item(world):
    gate = Gate()
    mob = await world.open(crew({"m": each(concurrency=2)}), gate)
    run_id = await mob.start_run(params={"items": [1] * 9})
    await gate.reached(2)
    assert (await mob.cancel_run(run_id)).status == "canceled"
    assert (gate.entered, gate.cancelled) == (2, 2)


async def test_in_a_loop_every_item_reads_the_same_outputs(world):
    steps = {
        "m": each("{{ item }} after {{ steps.check }}", concurrency=1),
        "other": step(message="other"),
        "check": step(message="check"),
    }
    body = {"m": node("m"), "other": node("other"), "check": node("check", "m", "other")}
    root = {"nodes": {"l": loop("l", body, eq("steps.check", "good"))}}
    verdicts = iter(["poor", "good"])

    def model(request):
        return next(verdicts) if said(request).endswith("check") else "ok"

    await world.run(crew(steps, root), model, params={"items": [1, 2, 3]})
    asked = [text for text in map(said, world.model.requests) if "after" in text]
    assert asked[3:] == ["1 after poor", "2 after poor", "3 after poor"]


async def test_a_code_step_needs_no_member_and_keeps_the_types_of_values(world):
    async def echo(arguments, _):
        return arguments

    arguments = {"n": "{{ params.n }}", "text": "n={{ params.n }}", "deep": [{"k": "{{ item }}"}]}
    steps = {"c": code(arguments, for_each="params.items")}
    report = await world.run(
        crew(steps), [], params={"n": 7, "items": [None, "1"]}, **offering(echo)
    )
    assert report.result == [{"n": 7, "text": "n=7", "deep": [{"k": k}]} for k in (None, "1")]
    assert world.mob.list_members() == []


@pytest.mark.parametrize("flags", [{}, {"idempotent": True}], ids=["plain", "idempotent"])
async def test_a_call_under_way_at_a_crash_is_made_again_only_if_that_is_safe(world, flags):
    gate = Gate()
    keys = []

    async def call(_, context):
        keys.append(context.key)
        return await gate()

    flow = crew({"c": code({})})
    mob = await world.open(flow, **offering(call, **flags))
    run_id = await mob.start_run()
    await gate.reached()
    await world.stop()
    gate.open()

    mob = await world.open(flow, **offering(call, **flags))
    report = await mob.wait_run(run_id)
    if not flags:
        assert "outcome_unknown" in report.error.message
        assert len(keys) == 1
        report = await retried(world, report)
    assert (report.result, keys) == ("done", [f"{run_id}.c"] * 2)


async def test_a_tool_that_may_have_had_an_effect_is_not_repeated_after_its_error(world):
    calls = []

    async def call(*_):
        calls.append(1)
        raise ToolError("half done")

    flow = crew({"c": code({})}, limits={"max_step_retries": 3})
    report = await world.run(flow, **offering(call))
    assert (report.error.message, calls) == ("step 'c' failed: half done", [1])


async def test_each_call_of_a_code_step_waits_for_its_approval_across_a_restart(world):
    async def double(arguments, _):
        return arguments["n"] * 2

    flow = crew({"c": code({"n": "{{ item }}"}, for_each="params.items")})
    mob = await world.open(flow, **offering(double, approval=True))
    run_id = await mob.start_run(params={"items": [1, 2]})
    await parked(mob)

    mob = await world.open(flow, **offering(double, approval=True))
    first, second = mob.approvals()
    assert (first.identity, first.tool, first.arguments) == ("c", "f", '{"n":1}')
    await mob.decide(first.call_id, True)
    await mob.decide(second.call_id, False, "Not that")
    report = await mob.wait_run(run_id)
    assert report.error.message.endswith("item 1: a person said no. Not that")

    run = await world.runtime.runs.retry(run_id)
    assert (await run.wait_or_park(lambda approval: True)).result == [2, 4]


async def test_a_result_is_held_to_the_steps_schema(world):
    flow = crew({"c": code({})}, schemas={"c": {"type": "array"}})
    gate = Gate("text")
    gate.open()
    report = await world.run(flow, **offering(gate))
    assert "its result does not fit the step's schema" in report.error.message

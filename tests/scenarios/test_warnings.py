"""A run that completes with less than was asked says so."""

import pytest

from mobpack_runtime.errors import ModelError
from mobpack_runtime.providers.scripted import reply, tool_call
from tests.scenarios.test_flows import eq
from tests.scenarios.world import flow_team, profile, said, step, team, tool

BRANCHED = {
    "sort": step(message="sort"),
    "left": step(message="left", after=["sort"], branch="way", condition=eq("steps.sort", "L")),
    "right": step(message="right", after=["sort"], branch="way", condition=eq("steps.sort", "R")),
    "join": step(message="join {{ steps.left }} {{ steps.right }}", after=["left", "right"]),
}
RESULT = {"flows": {"main": {"result": "join"}}}


def warned(report):
    return [(warning.code, warning.subject) for warning in report.warnings]


def sorting_to(way):
    return lambda request: way if said(request) == "sort" else said(request)


@pytest.mark.parametrize(("way", "result"), [("L", "join left null"), ("R", "join null right")])
async def test_a_step_after_both_steps_of_a_branch_runs_with_the_one_that_won(world, way, result):
    report = await world.run(flow_team(BRANCHED, extension=RESULT), sorting_to(way))
    assert (report.status, report.result, report.warnings) == ("completed", result, [])


@pytest.mark.parametrize(("way", "result"), [("L", "left"), ("R", "right"), ("neither", None)])
async def test_a_result_step_in_a_branch_stands_for_the_one_that_wins(world, way, result):
    steps = {name: BRANCHED[name] for name in ("sort", "left", "right")}
    crew = flow_team(steps, extension={"flows": {"main": {"result": "left"}}})
    report = await world.run(crew, sorting_to(way))
    assert (report.result, warned(report)) == (
        result,
        [] if result else [("result_skipped", "left")],
    )


async def test_a_skipped_result_step_is_named(world):
    report = await world.run(flow_team(BRANCHED, extension=RESULT), sorting_to("neither"))
    assert (report.status, report.result) == ("completed", None)
    assert warned(report) == [("result_skipped", "join")]
    assert "step 'join' was skipped: 'right' did not complete" in report.warnings[0].message


async def test_a_failure_that_the_flow_goes_past_is_named(world):
    steps = {"a": step(failure_policy="continue")}
    report = await world.run(flow_team(steps), ModelError("boom"))
    assert (report.status, warned(report)) == ("completed", [("step_failed", "a")])


async def test_helpers_that_the_limit_refused_are_counted(world):
    calls = reply(*[tool_call("delegate", task=f"item {number}") for number in range(15)])
    crew = team({"w": profile(tools={"mob": True})})
    script = {"w": [calls, *["done"] * 11]}
    report = await world.run(crew, script, limits={"max_helpers": 10})
    assert (report.status, warned(report)) == ("completed", [("limit_reached", "max_helpers")])
    assert "5 helpers were refused" in report.warnings[0].message
    await world.open(crew)
    assert (await world.runtime.runs.get(report.run_id)).warnings == report.warnings


@pytest.mark.parametrize(
    ("limits", "said_of_it"),
    [
        ({"max_tool_calls": 1}, "2 tool calls were refused"),
        ({"max_tool_result_chars": 5}, "3 tool results were cut"),
    ],
)
async def test_so_are_tool_calls_and_results(world, limits, said_of_it):
    async def long(*_):
        return "a long result"

    script = [reply(*[tool_call("long")] * 3), "done"]
    report = await world.run(team(), script, limits=limits, tools=[tool("long", long)])
    assert (report.status, warned(report)) == ("completed", [("limit_reached", *limits)])
    assert said_of_it in report.warnings[0].message

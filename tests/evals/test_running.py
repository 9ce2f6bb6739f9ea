"""Evaluations from Python."""

import asyncio
import json
from collections import Counter

import pytest

import mobpack
from mobpack.testing import ScriptedModel, reply, tool_call
from mobpack_runtime.errors import ModelError
from tests.traces import files_with

DOWN = ModelError("the server is down", code="provider_error")
HEAD = """
[mobpack]
name = "quiz"
version = "1"

[profiles.solver]
model = "openai/own"
instructions = "Solve."

[flows.main.steps.solve]
role = "solver"
message = "{{ params.prompt }}"
"""
SECOND_STEP = """
[flows.main.steps.again]
role = "solver"
depends_on = ["solve"]
message = "again {{ steps.solve }}"
"""


@pytest.fixture
def team(tmp_path):
    def write(more=""):
        (tmp_path / "team").mkdir(exist_ok=True)
        (tmp_path / "team" / "mobpack.toml").write_text(HEAD + more)
        return tmp_path / "team"

    return write


def asked(request):
    return request.messages[-1].text


def cases(count, **expect):
    expect = expect or {"result": "yes"}
    return [{"id": f"c{n}", "params": {"prompt": f"{n}"}, "expect": expect} for n in range(count)]


def statuses(report):
    return [trial.status for trial in report.sides[0].trials]


def test_a_providers_failure_is_an_error_and_only_errors_are_run_again(team):
    model = ScriptedModel(lambda request: ["yes", "no", DOWN, "yes"][int(asked(request))])
    report = mobpack.eval(team(), cases=cases(4), model=model)
    (side,) = report.sides
    assert statuses(report) == ["passed", "failed", "error", "passed"]
    assert side.pass_rate == pytest.approx(2 / 3)
    assert mobpack.get_run(side.trials[1].run_id).result == side.trials[1].result == "no"

    mended = ScriptedModel("yes")
    report = mobpack.eval(team(), cases=cases(4), model=mended)
    assert (report.kept, report.sides[0].pass_rate, report.is_complete) == (3, 0.75, True)
    assert list(map(asked, mended.requests)) == ["2"]
    assert mobpack.eval(team(), cases=cases(4), model=mended).kept == 0  # the last was complete


def test_a_failure_that_a_retry_got_over_is_no_error_and_a_timeout_is(team):
    model = ScriptedModel([DOWN, "no"])
    retrying = team("[limits]\nmax_step_retries = 1\n")
    assert statuses(mobpack.eval(retrying, cases=cases(1), model=model)) == ["failed"]
    silent = ScriptedModel(lambda _: asyncio.Event().wait())
    report = mobpack.eval(team("timeout_ms = 500\n"), cases=cases(1), model=silent)
    assert statuses(report) == ["error"]


def test_a_provider_that_is_down_stops_the_evaluation(team):
    report = mobpack.eval(team(), cases=cases(30), model=ScriptedModel(DOWN), concurrency=1)
    assert Counter(statuses(report)) == {"error": 20, "not_run": 10}
    assert (report.sides[0].pass_rate, report.stopped) == (
        None,
        "20 cases in a row ended in an error",
    )


async def test_cases_run_at_once_up_to_the_concurrency(team):
    together = asyncio.Barrier(3)
    waiting = []

    async def answer(_):
        waiting.append(together.n_waiting)
        await together.wait()
        return "yes"

    report = await mobpack.eval_async(
        team(), cases=cases(9), model=ScriptedModel(answer), concurrency=3
    )
    assert (report.sides[0].passed, waiting) == (9, [0, 1, 2] * 3)


def test_one_budget_covers_all_cases_the_judge_and_later_attempts(team):
    def attempt(most):
        verdict = reply({"passed": True, "reason": "Fine."}, cost_usd=0.1)
        model = ScriptedModel(solver=reply("yes", cost_usd=0.1), judge=verdict)
        limits = {"max_cost_usd": most}
        return mobpack.eval(
            team(), cases=cases(3, rubric="R"), model=model, limits=limits, concurrency=1
        )

    report = attempt(0.3)
    assert (statuses(report), report.cost_usd) == (["passed", "not_run", "not_run"], 0.3)
    assert "max_cost_usd" in report.stopped
    assert attempt(0.3).cost_usd == 0.3
    report = attempt(1)
    assert (report.is_complete, report.cost_usd, report.sides[0].cost_usd) == (True, 0.6, 0.3)


def test_a_run_that_the_budget_cut_short_is_not_a_wrong_answer(team):
    model = ScriptedModel(reply("yes", input_tokens=10))
    for most in (10, 30):  # the first run meets its own limit; then the second meets the shared one
        report = mobpack.eval(
            team(SECOND_STEP),
            cases=cases(2),
            model=model,
            limits={"max_tokens": most},
            concurrency=1,
            fresh=True,
        )
        assert (statuses(report)[-1], report.sides[0].failed, report.tokens) == ("not_run", 0, most)


def test_a_rubric_is_judged_last_and_labelled(team):
    def judge(request):
        material = json.loads(asked(request))
        assert material["rubric"] == "Be kind"
        return {"0": {"passed": True}, "1": {"passed": False, "reason": "Rude."}}.get(
            material["answer"], "Hm"
        )

    given = cases(4, rubric="Be kind")
    given[3]["expect"] = {"rubric": "Be kind", "result": "other"}
    model = ScriptedModel(solver=asked, judge=judge)
    report = mobpack.eval(team(), cases=given, model=model, judge="openai/wise")
    assert statuses(report) == ["passed", "failed", "error", "failed"]
    _, rude, _, wrong = report.sides[0].trials
    assert rude.problems == ["rubric, as judged by the model openai/wise: Rude."]
    assert wrong.judgement is None

    kind = ScriptedModel(judge={"passed": True})  # and no run is paid for again
    report = mobpack.eval(team(), cases=given, model=kind)
    assert (report.judge, report.sides[0].passed) == ("openai/own", 3)


def test_repeats_show_flaky_cases_and_do_not_narrow_the_interval(team):
    second = iter(["yes", "no", "yes"])
    model = ScriptedModel(lambda request: next(second) if asked(request) == "1" else "yes")
    (side,) = mobpack.eval(team(), cases=cases(2), model=model, repeat=3).sides
    assert (side.flaky, side.passed, side.failed) == (["c1"], 5, 1)
    assert side.interval[0] < 0.3


@pytest.mark.parametrize(("mended", "may_be_noise"), [(5, True), (6, False)])
def test_two_models_are_compared_case_by_case(team, mended, may_be_noise):
    def answer(request):
        return "yes" if request.model == "openai/new" or int(asked(request)) >= mended else "no"

    models = ["openai/old", "openai/new"]
    report = mobpack.eval(team(), cases=cases(8), model=models, client=ScriptedModel(answer))
    found = report.comparison
    assert [side.name for side in report.sides] == models
    assert (found.better, found.worse) == ([f"c{n}" for n in range(mended)], [])
    assert (found.difference, found.may_be_noise) == (mended / 8, may_be_noise)


async def test_an_interrupted_run_is_resumed_with_the_tools_that_it_had_called(team):
    reached = asyncio.Event()

    async def hang(_):
        reached.set()
        await asyncio.Event().wait()

    async def look(arguments, context):
        return "seen"

    options = {
        "cases": cases(1, tools_called=["look"]),
        "tools": [mobpack.Tool("look", "Look.", {"type": "object"}, look)],
    }
    model = ScriptedModel([tool_call("look"), "one", hang])
    first = asyncio.create_task(mobpack.eval_async(team(SECOND_STEP), model=model, **options))
    await reached.wait()
    with pytest.raises(mobpack.MobError, match="another process"):
        await mobpack.eval_async(team(SECOND_STEP), model=model, **options)
    first.cancel()
    await asyncio.wait([first])

    report = await mobpack.eval_async(team(SECOND_STEP), model=ScriptedModel(["two"]), **options)
    assert statuses(report) == ["passed"]
    assert [run.status for run in await mobpack.runs_async()] == ["completed"]


def test_cells_are_typed_by_their_use_and_files_come_from_beside_the_cases(team, tmp_path):
    inputs = """
[flows.main.steps.sure]
ask = "Sure?"
schema = { type = "boolean" }

[input_schema.properties]
prompt = { type = "string" }
urgent = { type = "boolean" }
doc = { type = "string", format = "file" }
"""
    folder = team(inputs)
    toml = folder / "mobpack.toml"
    toml.write_text(
        toml.read_text().replace("prompt }}", "prompt }} {{ params.urgent }} {{ files.doc.text }}")
    )
    (tmp_path / "a.txt").write_text("text")
    sheet = tmp_path / "cases.csv"
    header = "prompt;urgent;doc;answers.sure;outputs.solve;outputs.sure\n"
    sheet.write_text(header + "007;TRUE;a.txt;TRUE;007 true text;TRUE\n1;FALSE;a.txt;;;\n")
    report = mobpack.eval(folder, cases=sheet, model=ScriptedModel(asked))
    assert statuses(report) == ["passed", "failed"]
    assert "which asks 'Sure?'" in report.sides[0].trials[1].problems[1]

    model = ScriptedModel(asked)
    for row, problem in [
        ("maybe;a.txt", "urgent"),
        ("TRUE;b.txt", "no file"),
        (f"TRUE;{__file__}", "outside"),
    ]:
        sheet.write_text(header + f"1;TRUE;a.txt\n2;{row}\n")
        with pytest.raises(mobpack.InputError, match=rf"cases\.csv, line 3: .*{problem}"):
            mobpack.eval(folder, cases=sheet, model=model)
    assert model.requests == []


def test_a_removed_run_leaves_nothing_in_an_unfinished_evaluation(team, home):
    model = ScriptedModel(["MARKER", DOWN])
    report = mobpack.eval(team(), cases=cases(2), model=model, concurrency=1)
    mobpack.rm(report.sides[0].trials[0].run_id)
    assert files_with(home, "MARKER") == []
    assert mobpack.eval(team(), cases=cases(2), model=ScriptedModel("yes")).sides[0].passed == 2

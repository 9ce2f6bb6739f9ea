"""Cases of runs in which a person decides or answers."""

import json

import pytest
from click.testing import CliRunner

import mobpack
from mobpack.cli import main
from mobpack.testing import ScriptedModel, load_case, run_case, save_case, tool_call
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.offline.recording import RecordingModel
from mobpack_runtime.store.memory import MemoryStore

HEAD = '[mobpack]\nname = "orders"\nversion = "1"\n'
CLERK = '[profiles.clerk]\nmodel = "openai/test"\ninstructions = "Order."\n'
ORDER = """
[tools.order]
function = "tools/order.py:order"
approval = true
[flows.main.steps.order]
tool = "order"
arguments = { title = "{{ params.prompt }}" }
"""
ASK = '[flows.main.steps.copies]\nask = "How many?"\nschema = { type = "integer" }\n'
TOOLS = """
def order(title: str) -> str:
    "Order it."
    return "Ordered " + title
"""


def write(folder, text):
    (folder / "tools").mkdir()
    (folder / "tools" / "order.py").write_text(TOOLS)
    (folder / "mobpack.toml").write_text(HEAD + CLERK + text)
    return folder, folder / "tests" / "case.json"


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def run(team, *words):
    return CliRunner().invoke(main, ["run", *map(str, [team, "-m", "rehearsal", *words])])


def at_a_terminal(monkeypatch, decision):
    from contextlib import nullcontext

    person = nullcontext({"approve": lambda approval: decision})
    monkeypatch.setattr("mobpack.cli.driving.progress_display", lambda *_: person)


@pytest.mark.parametrize("approve", [True, False])
def test_a_decision_is_replayed_for_the_same_call_alone(tmp_path, monkeypatch, approve):
    team, case = write(tmp_path, ORDER)
    at_a_terminal(monkeypatch, mobpack.Decision(approve, "too dear"))
    run(team, "-p", "Emma", "--allow", "python", "--record", case)
    assert load_case(case).expect.status == ("completed" if approve else "failed")
    run_case(team, case, allow=["python"]).assert_passed()
    edit(case, params={"prompt": "Ulysses"})
    assert "approve a call to order" in run_case(team, case, allow=["python"]).failures[1]


def test_a_case_approves_the_tools_that_it_lists_while_they_are_confined(tmp_path):
    team, case = write(tmp_path, ORDER)
    case.parent.mkdir()
    listed = {"params": {"prompt": "Emma"}, "approve": ["order"]}
    case.write_text(json.dumps({"version": 1, "recording": {}, **listed}))
    run_case(team, case, allow=["python"]).assert_passed()
    assert "got parked" in run_case(team, case, allow=["python:unconfined"]).failures[0]

    cases = tmp_path / "cases.csv"
    cases.write_text("prompt,approve\nEmma,order\nEmma,\n")
    for grant, statuses in ("python", ["passed", "failed"]), ("python:unconfined", ["failed"] * 2):
        report = mobpack.eval(team, cases=cases, model="rehearsal", allow=[grant])
        assert [trial.status for trial in report.sides[0].trials] == statuses


@pytest.mark.parametrize("name", ["shell", "wire"])
def test_a_case_approves_no_tool_that_only_shares_a_name_with_the_packs(tmp_path, name):
    async def wire(arguments, context):
        return "sent"

    namesake = f'tools.shell = true\n[tools.{name}]\nfunction = "tools/order.py:order"\n'
    team, case = write(tmp_path, namesake)
    tools = [Tool("wire", "Send.", {"type": "object"}, wire, approval=True)]
    options = {"allow": ["python", "shell"], "tools": tools}
    model = RecordingModel(ScriptedModel(clerk=[tool_call(name, command="true"), "Done."]))
    report = mobpack.run(
        team, "Go", model=model, storage=MemoryStore(), approve=lambda _: False, **options
    )
    save_case(case, model.recording, report, None, {"prompt": "Go"})
    decision = {"tool": name, "arguments": '{"command":"true"}', "approve": True}
    recording = json.loads(case.read_text())["recording"] | {"decisions": [decision]}
    edit(case, approve=[name], recording=recording)
    result = run_case(team, case, **options)
    assert f"approve a call to {name}" in result.failures[1]
    assert not result.drifts


def test_a_run_that_parks_is_not_recorded_until_its_answer_is_given(tmp_path):
    team, case = write(tmp_path, ASK)
    parked = run(team, "--record", case)
    assert (parked.exit_code, case.exists()) == (4, False)
    assert "Nothing was recorded" in parked.output and "--answer copies=TEXT" in parked.output
    assert run(team, "--record", case, "--detach").exit_code == 2 and not case.exists()
    assert run(team, "--answer", "copies=2").stdout == "2\n"
    assert "nothing asked for --answer copis" in run(team, "--answer", "copis=2").output
    assert run(team, "--record", case, "--answer", "copies=3").exit_code == 0
    assert load_case(case).expect.result == 3
    run_case(team, case).assert_passed()

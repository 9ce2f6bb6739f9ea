"""Questions and maps, in a terminal and without one."""

import json
import re
import shlex

import pytest

from tests.cli.commands import mobpack, mobpack_json
from tests.cli.teams import MAP, asking, write
from tests.cli.terminal import CTRL_C, CTRL_D, Terminal
from tests.model_server import ModelServer, echo, error, last_text

FORM = """{ type = "object", required = ["law", "urgent", "party"], properties = { \
law = { enum = ["Irish", "French"] }, urgent = { type = "boolean" }, note = { type = "string" }, \
party = { "$ref" = "#/$defs/party" }, copies = { type = "integer", default = 2 } }, \
"$defs" = { party = { type = "object", required = ["zip", "age"], properties = { \
zip = { type = "string" }, age = { type = "integer", minimum = 18 } } } } }"""


def only_report():
    (run,) = mobpack_json("runs")
    return mobpack_json("resume", run["run_id"])


def test_a_terminal_asks_field_by_field_and_again_with_the_reason(tmp_path):
    with Terminal("run", asking(tmp_path / "t", FORM)) as terminal:
        terminal.expect("law asks: Which law?")
        terminal.expect("2) French")
        terminal.type("Welsh\n", at="law: ")
        terminal.type("2\n", at="'Welsh' is not one of")
        terminal.type("y\n", at="urgent [y/n]: ")
        terminal.type("\n", at="note [optional]: ")
        terminal.type("75001\n", at="party.zip: ")
        terminal.type("7\n", at="party.age [a whole number]: ")
        terminal.type("40\n", at="less than the minimum of 18")
        terminal.type("\n", at="default: 2")
        assert terminal.status() == 0
    party = {"zip": "75001", "age": 40}
    assert only_report()["result"] == {"law": "French", "urgent": True, "party": party, "copies": 2}


@pytest.mark.parametrize(("key", "status"), [(CTRL_D, 4), (CTRL_C, 130)])
def test_leaving_a_question_keeps_it(tmp_path, key, status):
    with Terminal("run", asking(tmp_path / "t")) as terminal:
        terminal.type(" \n", at="Answer: ")
        terminal.expect("it is empty")
        terminal.type(key, at="Answer: ")
        assert terminal.status() == status
    assert [run["status"] for run in mobpack_json("runs")] == ["parked"]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (None, '{"a": 1}', '{"a": 1}'),
        ('{ type = "string" }', "3.10", "3.10"),
        ('{ type = "integer" }', "12", 12),
        ('{ type = "boolean" }', "no", False),
        ('{ type = "array" }', '["a=b"]', ["a=b"]),
    ],
)
def test_the_printed_command_answers_a_parked_run(tmp_path, schema, text, value):
    parked = mobpack("run", asking(tmp_path / "t", schema), status=4, input="")
    assert "law asks: Which law?" in parked.stderr
    words = shlex.split(parked.stderr.partition("To go on: mobpack ")[2])
    words[-1] = words[-1].replace("TEXT", text)
    assert mobpack_json(*words)["result"] == value


def test_an_answer_that_does_not_fit_leaves_the_run_parked_and_logs_show_the_rest(tmp_path):
    parked = mobpack_json("run", asking(tmp_path / "t", '{ type = "integer" }'), status=4)
    run_id = parked["run_id"]
    question = parked["questions"][0]["question_id"]
    assert "not of type" in mobpack("resume", run_id, f"--answer={question}=x", status=2).stderr
    assert question in mobpack("resume", run_id, "--answer=other=1", status=2).stderr
    mobpack("resume", run_id, f"--answer={question}=41")
    logs = mobpack("logs", run_id).stdout
    assert f"question_asked law {question}\n    Which law?" in logs
    assert f"question_answered law {question}\n    41" in logs


def run_map(tmp_path, count):
    return ("run", write(tmp_path / "t", MAP), "--param", f"items={json.dumps([*range(count)])}")


def test_a_pipe_gets_ten_lines_of_a_map_and_its_failed_item(tmp_path):
    def model(body):
        return error(400, "unreadable") if last_text(body) == "clause 37" else echo(body)

    with ModelServer(model) as server:
        done = mobpack(*run_map(tmp_path, 200), status=1, env=server.env)
    assert re.findall(r"step review: (\d+) of 200", done.stderr) == [*map(str, range(20, 200, 20))]
    assert "step review: item 37 failed: " in done.stderr
    logs = mobpack("logs", mobpack_json("runs")[0]["run_id"]).stdout
    assert "item_failed review item 37" in logs and "(199 of 200)" in logs


@pytest.mark.parametrize("count", [1, 200])
def test_a_terminal_shows_a_map_as_one_line(tmp_path, count):
    with Terminal(*run_map(tmp_path, count), "--model", "rehearsal") as terminal:
        assert terminal.status() == 0
    progress = terminal.screen.partition("step review completed")[0]
    assert f"step review: {count} of {count}" in progress and "clause" not in progress
    assert f"in {count} model call{'s' * (count > 1)})" in terminal.screen


def test_a_question_is_named_by_the_start_of_its_id_or_of_its_step(tmp_path):
    steps = "".join(f'[flows.main.steps.{name}]\nask = "?"\n' for name in ("law", "law2", "venue"))
    (tmp_path / "t").mkdir()
    (tmp_path / "t" / "mobpack.toml").write_text(f'[mobpack]\nname = "t"\nversion = "1"\n{steps}')
    run_id = mobpack_json("run", tmp_path / "t", status=4)["run_id"]

    def answer(*pairs, status):
        return mobpack("resume", run_id, *(f"--answer={pair}" for pair in pairs), status=status)

    assert f"{run_id}.law, {run_id}.law2" in answer("la=x", status=2).stderr
    assert "answered twice" in answer("v=x", "ven=y", status=2).stderr
    answer("law=Irish", f"{run_id}.v=Cork", status=4)
    answer("law=again", status=2)  # which must not go to law2
    answer(f"{run_id[:4]}=French", status=0)
    assert only_report()["outputs"] == {"law": "Irish", "law2": "French", "venue": "Cork"}

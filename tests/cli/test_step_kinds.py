"""The author's commands know code steps, maps and questions."""

import json

import pytest

from mobpack.packs.source.reading import read_source
from tests.cli.commands import mobpack, mobpack_json
from tests.cli.teams import asking, write
from tests.cli.terminal import Terminal

KINDS = """
[tools.split]
function = "doc.py:split"
[tools.halve]
function = "doc.py:split"

[flows.main.steps.parts]
tool = "split"
arguments = { text = "a b" }
[flows.main.steps.law]
ask = "Which law?"
[flows.main.steps.review]
role = "lead"
depends_on = ["parts", "law"]
for_each = "steps.parts"
message = "Review it"
"""


def kinds(folder, text=KINDS):
    write(folder, text)
    (folder / "doc.py").write_text('def split(text: str) -> list[str]:\n    """Words."""\n')
    return folder


def test_inspect_says_and_draws_each_kind(tmp_path):
    team = kinds(tmp_path / "t")
    shown = " ".join(mobpack("inspect", team).stdout.split())
    for expected in ("parts (tool split)", "law (a person)", "for each of steps.parts", ", ask"):
        assert expected in shown
    graph = mobpack("inspect", team, "--graph").stdout
    assert 'f0s0[["parts<br>tool split"]]' in graph
    assert 'f0s1[/"law<br>asks a person"/]' in graph
    assert 'f0s2{{"review<br>lead<br>for each of steps#46;parts<br>result"}}' in graph


def test_diff_names_what_changed_in_each_kind(tmp_path):
    changed = KINDS.replace('tool = "split"', 'tool = "halve"').replace("a b", "c")
    changed = changed.replace("Which law", "Whose law").replace('for_each = "steps.parts"', "")
    file = kinds(tmp_path / "b", changed) / "mobpack.toml"
    file.write_text(file.read_text().replace("tools.ask = true", ""))
    changes = mobpack_json("diff", kinds(tmp_path / "a"), file.parent)
    assert {each["location"]: each["after"] for each in changes["settings"]} == {
        "profiles.lead.tools.ask": False,
        "flows.main.steps.parts.tool": "halve",
        "flows.main.steps.parts.arguments.text": "c",
        "flows.main.steps.review.for_each": None,
    }
    (prompt,) = changes["prompts"]
    assert (prompt["location"], prompt["lines"][-1]) == ("flows.main.steps.law.ask", "+Whose law?")


@pytest.mark.parametrize(("message", "version"), [("Hello", 1), ('{{ "{{name}}" }}', 2)])
def test_a_quoted_placeholder_needs_the_second_format(tmp_path, message, version):
    step = f"[flows.main.steps.s]\nrole = 'lead'\nmessage = '{message}'\n"
    file = write(tmp_path / "t", step) / "mobpack.toml"
    file.write_text(file.read_text().replace("tools.ask = true", ""))
    assert read_source(file.parent).team.extension.format_version == version


def test_a_recording_holds_the_answers_and_a_case_can_give_its_own(tmp_path):
    team = asking(tmp_path / "t")
    path = team / "tests/law.json"
    with Terminal("run", team, "--record", path) as terminal:
        terminal.type("Irish\n", at="Answer: ")
        assert terminal.status() == 0
    assert mobpack("run", team, "--replay", path).stdout == "Irish\n"
    mobpack("test", team)

    file = team / "mobpack.toml"
    file.write_text(file.read_text().replace("Which", "Whose"))
    assert "+Whose law?" in mobpack("test", team, status=1).stdout

    case = json.loads(path.read_text())
    case["recording"]["answers"] = []
    path.write_text(json.dumps(case))
    assert "none for law, which asks 'Whose law?'" in mobpack("test", team, status=1).stdout

    path.write_text(json.dumps(case | {"answers": {"law": "French"}}))
    assert mobpack("run", team, "--record", path).stdout == "French\n"
    mobpack("test", team)

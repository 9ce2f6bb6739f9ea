"""A diagnostic says where in the file its subject stands."""

import json
import random
import tomllib

import pytest
import tomli_w

import mobpack
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import read_document
from tests.cli.commands import mobpack as command
from tests.cli.teams import write

AWKWARD = ["a.b", "[x]", "# no", 'say "hi"', "it's", "\\", "=", "a\nb = 1\n[c]", '"""', "'''", "值"]
BY_HAND = """# [fake]
when = 1979-05-27 07:32:00.5 # key = 1
a . "b.c" = { x = 1.5, 'y' = [ 1, # ]
  { z = '''
q = 1''''' }, ], w = \"\"\"\\\"\"\" \"\"\"\" }
[[t]]
[[t.u]]
[[t]]
[t.v]
  k = 1
"""


def placed(name, text, keys):
    report = Report()
    read_document(name, text.encode(), report)
    report.warning("here", (name, *keys), "")
    return report.diagnostics[-1]


def document(chance, depth=0):
    def value():
        kind = chance.randrange(5 if depth < 3 else 2)
        if kind < 2:
            return chance.choice([*AWKWARD, 1.5, -3, True, []])
        if kind == 2:
            return document(chance, depth + 1)
        return [document(chance, depth + 1) if kind == 3 else "x,y" for _ in range(2)]

    made = {name: value() for name in chance.sample(AWKWARD, 2)}
    return made | {f"mark{chance.randrange(10**9)}": 1}


def marks(value, at=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if str(key).startswith("mark"):
                yield (*at, key)
            yield from marks(inner, (*at, key))


@pytest.mark.parametrize("seed", range(20))
def test_every_key_of_a_random_document_is_found(seed):
    made = document(random.Random(seed))
    for name, text in (
        ("a.toml", tomli_w.dumps(made, multiline_strings=seed % 2 == 0)),
        ("a.json", json.dumps(made, indent=seed % 3 or None)),
    ):
        for keys in list(marks(made))[:20]:
            found = placed(name, text, keys)
            rest = text.split("\n")[found.line - 1][found.column - 1 :]
            assert rest.lstrip('"').startswith(keys[-1])
            assert keys[-1] in found.excerpt and len(found.excerpt) < 300


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        (("a", "b.c", "y", 1, "z"), (4, 5)),
        (("a", "b.c", "w"), (5, 18)),
        (("t", 1, "v", "k"), (10, 3)),
        (("t", 1, "v", "missing"), (9, 4)),
    ],
)
def test_toml_as_people_write_it(keys, place):
    assert tomllib.loads(BY_HAND)
    found = placed("a.toml", BY_HAND, keys)
    assert (found.line, found.column) == place


def test_validate_shows_the_line(tmp_path):
    shown = command("validate", write(tmp_path / "t", "skils = []\n"), status=2).stderr
    assert shown == (
        "error: mobpack.toml:9:1: profiles.lead.skils: unknown key; did you mean 'skills'? "
        "[unknown_key]\n 9 | skils = []\n   | ^^^^^\n"
    )


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("mobpack.toml", "[mobpack]\nname = oops\n", (2, 8)),
        ("definition.json", '{\n  "id": oops}', (2, 9)),
        ("mob.toml", '[mob]\nid = "m"\norchestrator = "x"\n[profiles.a]\nmodel="gpt-5"', (3, 1)),
    ],
)
def test_each_form_and_a_syntax_error_have_a_place(tmp_path, name, text, place):
    (tmp_path / name).write_text(text)
    (found,) = [each for each in mobpack.validate(tmp_path).diagnostics if each.file == name]
    assert (found.line, found.column) == place


def test_a_line_that_may_hold_a_token_is_not_shown(tmp_path):
    server = 'tools.mcp_servers = [{ name = "s", headers = { a = "hunter2" }, typo = 1 }]\n'
    shown = command("validate", write(tmp_path / "t", server), status=2).stderr
    assert "mobpack.toml:9:" in shown and "hunter2" not in shown


@pytest.mark.parametrize(
    ("more", "name", "warns"),
    [
        ("", "topik", True),
        ("", "topic", False),
        ("", "prompt", False),
        ("additionalProperties = false", "prompt", True),
        ("additionalProperties = true", "topik", False),
    ],
)
def test_a_parameter_that_the_schema_lacks_is_warned_of(tmp_path, more, name, warns):
    text = f"""[input_schema]
properties.topic.type = "string"
{more}
[flows.main.steps.s]
role = "lead"
message = "{{{{ params.{name} }}}}"
"""
    result = mobpack.validate(write(tmp_path / "t", text))
    assert result.valid
    assert [(each.code, each.line) for each in result.diagnostics] == [
        ("unknown_param", 14)
    ] * warns


@pytest.mark.parametrize("path", ["steps.lokk", "params.topik", "item.text", "files.doc.text"])
def test_a_wrong_placeholder_is_marked_inside_its_message(tmp_path, path):
    text = f"""[input_schema]
properties.topic.type = "string"
[flows.main.steps.s]
role = "lead"
message = '''
Not this {path}, nor {{{{ params.topic }}}},
but {{{{ {path} }}}}.'''
"""
    [found] = mobpack.validate(write(tmp_path / "t", text)).diagnostics
    assert (found.location, found.line, found.column) == ("flows.main.steps.s.message", 15, 8)
    assert found.excerpt == f" 15 | but {{{{ {path} }}}}.'''\n    |        {'^' * len(path)}"

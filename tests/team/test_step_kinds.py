"""Code steps, maps and questions as an author writes them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mobpack
from mobpack_runtime.runs.values import Values
from tests.team.teams import findings, ours, write

CODE = '''
def split(text: str, most: int = 9) -> list[str]:
    """Split."""
    return text.split()[:most]


def quote(word: str) -> str:
    """Quote."""
    return f"[{len(word)}]"
'''
SPLIT = {"tool": "split", "arguments": {"text": "{{ params.prompt }}"}}
QUOTE = {
    "tool": "quote",
    "depends_on": ["words"],
    "for_each": "steps.words",
    "arguments": {"word": "{{ item }}"},
}
SAY = {"role": "lead", "message": "hi"}


def with_code(steps):
    files = ours(steps)
    used = {step.get("tool") for step in steps.values()} & {"split", "quote"}
    files["mobpack.toml"]["tools"] = {name: {"function": f"kit.py:{name}"} for name in used}
    return files | {"kit.py": CODE}


def test_a_flow_of_code_needs_no_profile_and_no_key_but_its_power(tmp_path):
    files = with_code({"words": SPLIT, "quoted": QUOTE})
    del files["mobpack.toml"]["profiles"]
    assert findings(tmp_path, files) == []
    with pytest.raises(mobpack.RefusedError, match="python"):
        mobpack.run(tmp_path, "a bcd")
    report = mobpack.run(tmp_path, "a bcd", allow=["python"])
    assert report.outputs == {"words": ["a", "bcd"], "quoted": ["[1]", "[3]"]}
    assert report.accounting["usage_total"]["tool_calls"] == 0


def test_python_answers_at_once_or_on_resuming(tmp_path):
    write(tmp_path, ours({"n": {"ask": "How many?", "schema": {"type": "integer"}}}))
    assert mobpack.run(tmp_path, ask=lambda question: 3).result == 3
    parked = mobpack.run(tmp_path)
    (question,) = parked.questions
    assert (parked.status, question.schema) == ("parked", {"type": "integer"})
    assert mobpack.resume(parked.run_id, answers={question.question_id: 4}).result == 4


@pytest.mark.parametrize(
    ("step", "where", "says"),
    [
        ({"message": "hi"}, "role", "a tool to call"),
        ({"role": "lead"}, "message", "is missing"),
        (SAY | {"ask": "Why?"}, "ask", "make two steps"),
        (SPLIT | {"message": "hi"}, "message", "goes with role"),
        (SAY | {"concurrency": 2}, "concurrency", "goes with for_each"),
        ({"tool": "nothing"}, "tool", "no tool 'nothing'"),
        ({"tool": "split"}, "arguments", "lacks 'text'"),
        ({"tool": "split", "arguments": {"text": "", "mots": 1}}, "arguments.mots", "'most'"),
        (SPLIT | {"arguments": {"text": "{{ steps.no }}"}}, "arguments.text", "no step 'no'"),
        ({"role": "lead", "message": "{{ item }}"}, "message", "with for_each"),
        (SAY | {"for_each": "item"}, "for_each", "means nothing here"),
        (SAY | {"for_each": "steps.s"}, "for_each", "cannot have run yet"),
        (SAY | {"for_each": "params.x", "dispatch_mode": "fan_in"}, "dispatch_mode", "remove it"),
        ({"ask": "Why?", "for_each": "params.x"}, "for_each", "asked once"),
        ({"ask": "{{ steps.no }}"}, "ask", "no step 'no'"),
    ],
)
def test_a_mistake_is_named_where_it_was_written(tmp_path, step, where, says):
    (fault,) = [d for d in findings(tmp_path, with_code({"s": step})) if d.severity == "error"]
    assert fault.location == f"flows.main.steps.s.{where}"
    assert says in fault.message


def test_meerkats_format_refuses_each_by_name(tmp_path):
    steps = {"words": SPLIT, "quoted": QUOTE, "q": {"ask": "Why?"}}
    write(tmp_path / "team", with_code(steps))
    with pytest.raises(mobpack.InputError) as refusal:
        mobpack.build(tmp_path / "team", tmp_path / "team.mobpack", format="meerkat")
    for named in "words.tool", "quoted.for_each", "q.ask":
        assert named in str(refusal.value)


@pytest.mark.parametrize(("step", "version"), [(SAY, 1), ({"ask": "Why?"}, 2)])
def test_a_pack_asks_for_a_newer_reader_only_if_it_needs_one(tmp_path, step, version):
    write(tmp_path / "team", ours({"s": step}))
    mobpack.build(tmp_path / "team", tmp_path / "team.mobpack")
    trust = mobpack.trust_policy(policy="permissive")
    mobpack.unpack(tmp_path / "team.mobpack", tmp_path / "out", trust=trust)
    assert json.loads((tmp_path / "out/mobpack.json").read_text())["format_version"] == version


@given(st.text("{}a. '", max_size=12), st.text("ab ", max_size=3))
def test_a_quoted_placeholder_is_its_text(inside, around):
    template = f'{around}{{{{ "{inside}" }}}}{around}{{{{ params.x }}}}'
    assert Values({"x": "!"}, {}).render(template, 100) == f"{around}{inside}{around}!"

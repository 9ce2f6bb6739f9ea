import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.team.teams import (
    MANIFEST,
    definition,
    eq,
    errors_of,
    findings,
    loop,
    node,
    ours,
    step,
)

NODES = {
    "before": node("before"),
    "l": loop("l", {"first": node("first"), "second": node("second", "first")}, "before"),
    "after": node("after", "l"),
}


def codes(written):
    return [code for code, _ in errors_of(written)]


def reading(reader, path):
    steps = {name: step() for name in ("before", "first", "second", "after")}
    return definition(steps | {reader: step(message=f"{{{{ {path} }}}}")}, NODES)


@pytest.mark.parametrize(
    ("reader", "path", "expected"),
    [
        ("after", "steps.before.output.x", []),
        ("after", "steps.second", []),
        ("first", "steps.before", []),
        ("first", "steps.second", []),
        ("first", "steps.first", []),
        ("second", "loops.l.iterations.0.steps.second", []),
        ("after", "loops.l.iterations.2.steps.first", []),
        ("after", "loops.l.iterations.3.steps.first", ["step_not_run_yet"]),
        ("before", "loops.l.iterations.0.steps.first", ["step_not_run_yet"]),
        ("before", "steps.first", ["step_not_run_yet"]),
        ("second", "steps.after", ["step_not_run_yet"]),
        ("after", "steps.after", ["step_not_run_yet"]),
        ("after", "steps.nobody", ["template_unknown_step"]),
        ("after", "loops.l.iterations.0.steps.before", ["template_unknown_step"]),
        ("after", "loops.m.iterations.0.steps.first", ["template_unknown_loop"]),
        ("after", "prompt", ["invalid_path"]),
        ("after", "", ["invalid_template"]),
    ],
)
def test_a_template_reads_only_what_can_have_run(reader, path, expected):
    assert codes(reading(reader, path)) == expected


def test_conditions_until_and_text_blocks_are_checked_too():
    nested = {"op": "not", "expr": {"op": "or", "exprs": [eq("params.x"), eq("steps.b")]}}
    steps = {"a": step(condition=nested, message=[{"type": "text", "text": "{{ steps.z }}"}])}
    nodes = {"l": loop("l", {"a": node("a")}, until=eq("steps.b")), "b": node("b", "l")}
    assert sorted(errors_of(definition(steps | {"b": step()}, nodes))) == [
        ("step_not_run_yet", "flows.main.root.nodes.l.until"),
        ("step_not_run_yet", "flows.main.steps.a.condition.expr.exprs[1]"),
        ("template_unknown_step", "flows.main.steps.a.message[0].text"),
    ]


def test_a_stray_closing_pair_is_text():
    assert codes(definition({"a": step(message='{"a": {"b": {{ params.b }}}}')})) == []


def test_a_race_is_an_error_in_our_form_and_a_warning_in_meerkats(tmp_path):
    steps = {"a": step(), "b": step(), "c": step("b", message="{{ steps.a }}")}
    [strict] = findings(tmp_path / "ours", ours(steps))
    [lenient] = findings(tmp_path / "theirs", MANIFEST | {"definition.json": definition(steps)})
    assert (strict.severity, lenient.severity) == ("error", "warning")
    assert "add 'a' to the depends_on of 'c'" in strict.message


def test_a_later_body_step_is_told_that_the_last_iteration_is_hidden(tmp_path):
    files = MANIFEST | {"definition.json": reading("second", "steps.second")}
    [found] = findings(tmp_path, files)
    assert (found.code, found.severity) == ("earlier_iteration_hidden", "warning")


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({}, "give it a schema"),
        ({"schema": {"properties": {"score": {}}, "additionalProperties": False}}, "'score'?"),
    ],
)
def test_a_field_that_a_reply_cannot_have_is_an_error(tmp_path, fields, remedy):
    steps = {"a": step(**fields), "b": step("a", message="{{ steps.a.scor }}")}
    [found] = findings(tmp_path, ours(steps))
    assert (found.code, found.severity) == ("unknown_field", "error")
    assert found.message.endswith(remedy)


@given(st.data())
def test_a_read_passes_exactly_when_its_step_is_an_ancestor(tmp_path_factory, data):
    names = list("abcdef")
    steps, ancestors, unsafe = {}, {}, set()
    for number, name in enumerate(names):
        parents = (
            data.draw(st.lists(st.sampled_from(names[:number]), unique=True)) if number else []
        )
        ancestors[name] = {*parents, *(a for parent in parents for a in ancestors[parent])}
        source = data.draw(st.sampled_from(names))
        steps[name] = step(*parents, message=f"{{{{ steps.{source} }}}}")
        if source not in ancestors[name]:
            unsafe.add(f"flows.main.steps.{name}.message")
    found = findings(tmp_path_factory.mktemp("team"), ours(dict(reversed(steps.items()))))
    assert {d.location for d in found} == unsafe

import copy
import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mobpack.packs.inspection import mermaid
from mobpack.packs.source import meerkat_obstacles, read_source
from mobpack_runtime.limits import definitions as limits
from mobpack_runtime.team import describe_team, team_from_definition
from mobpack_runtime.team.definition.diagnostics import DefinitionError
from tests.outside_data import ROOT
from tests.team.teams import (
    LEAD,
    MANIFEST,
    definition,
    errors_of,
    findings,
    loop,
    node,
    ours,
    step,
    write,
)

DEEP = 50_000


def long_chain(length):
    """Each step also reads one far behind it."""
    steps = {
        f"s{n}": step(f"s{n - 1}", message=f"{{{{ steps.s{n // 2} }}}}") for n in range(length)
    }
    return steps | {"s0": step()}


def test_the_longest_flow_is_checked_without_recursion():
    steps = long_chain(limits.MAX_FLOW_STEPS)
    assert errors_of(definition(steps)) == []
    assert errors_of(definition(steps | {"x": step()})) == [("flow_depth_exceeded", "flows.main")]
    ring = steps | {"s0": step(f"s{len(steps) - 1}")}
    assert errors_of(definition(ring)) == [
        ("flow_cycle_detected", "flows.main.steps.s0.depends_on")
    ]


@pytest.mark.parametrize(("depth", "codes"), [(32, []), (33, ["flow_depth_exceeded"])])
def test_loops_nest_32_deep_in_both_spellings(tmp_path, depth, codes):
    nodes, loops, inner = {"a": node("a")}, {}, "a"
    for name in map("l{}".format, range(depth)):
        nodes = {name: loop(name, nodes)}
        loops[name], inner = {"steps": [inner], "until": "params.x", "max_iterations": 1}, name
    assert [code for code, _ in errors_of(definition({"a": step()}, nodes))] == codes
    assert [d.code for d in findings(tmp_path, ours({"a": step()}, loops=loops))] == codes


@pytest.mark.parametrize(
    "files",
    [
        MANIFEST | {"definition.json": '{"a":' * DEEP + "1" + "}" * DEEP},
        MANIFEST | {"definition.json": '{"a":' * 200 + "1" + "}" * 200},
        {"mobpack.toml": "a = " + "[" * DEEP + "]" * DEEP},
        {"mobpack.toml": "a." * DEEP + "a = 1"},
        {"mobpack.toml": "x = {" + '"a" . ' * DEEP + "a = 1}"},
        {"mob.toml": "[[" + "a." * DEEP + "a]]"},
    ],
)
def test_deep_nesting_is_refused(tmp_path, files):
    assert [found.code for found in findings(tmp_path, files)] == ["too_deep"]


def test_a_definition_that_holds_itself_is_refused():
    written = definition()
    written["x"] = written
    assert [code for code, _ in errors_of(written)] == ["too_deep"]


@pytest.mark.parametrize(
    ("files", "size"),
    [
        ({"mobpack.toml": LEAD + 'skills = ["big.json"]'}, limits.MAX_TEXT_BYTES + 1),
        ({"mobpack.toml": LEAD + f"skills = {['big.json'] * 5}"}, limits.MAX_TEXT_BYTES),
        (ours({f"s{n}": step(schema="big.json") for n in range(9)}), limits.MAX_TEXT_BYTES),
    ],
)
def test_large_files_are_refused_alone_or_when_repeated(tmp_path, files, size):
    found = findings(tmp_path, files | {"big.json": "{}".ljust(size)})
    assert [d.code for d in found] == ["too_large"]


def test_a_flood_of_errors_is_cut_short_and_counted():
    with pytest.raises(DefinitionError, match=r"and 800 more") as raised:
        team_from_definition(definition({f"s{n}": step(role="x") for n in range(1000)}))
    assert len(raised.value.diagnostics) == limits.MAX_DIAGNOSTICS + 1


def samples():
    for folder in ("examples/support-desk", "templates/mobpack_templates/starters/review-panel"):
        source = read_source(ROOT / folder)
        files = {path: (source.folder / path).read_bytes() for path in source.referenced}
        text = (source.folder / "mobpack.toml").read_text("utf-8")
        yield files, "mobpack.toml", tomllib.loads(text)
        for name in ("definition.json", "mobpack.json"):
            yield files | source.generated, name, json.loads(source.generated[name])
    blocks = [{"type": "text", "text": "x"}, {"type": "image", "path": "a.png", "media_type": "x"}]
    files = ours({"a": step(message=blocks, expected_schema_ref="{}")})
    files["mobpack.toml"]["profiles"] = {
        "lead": {"model": "gpt-x", "tools": {"mcp_servers": [{"name": "s", "command": "c"}]}}
    }
    yield {"a.png": ""}, "mobpack.toml", files["mobpack.toml"]


def slots(container):
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from slots(container[key])


WORDS = st.sampled_from(
    [
        "",
        "a",
        "draft",
        "revise",
        "sort",
        "any",
        "image",
        "{{",
        "{",
        "steps.draft.x",
        "\0",
        "a/b",
        "type",
        "op",
        "path",
        "$ref",
    ]
)
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers(-2, 2) | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def documents():
    return list(samples())


def damage_and_read(folder, documents, data):
    files, name, document = documents[data.draw(st.integers(0, len(documents) - 1))]
    document = copy.deepcopy(document)
    for _ in range(data.draw(st.integers(1, 3))):
        places = list(slots(document)) or [(document, "a")]
        container, key = places[data.draw(st.integers(0, len(places) - 1))]
        container[key] = data.draw(VALUES)
        if data.draw(st.integers(0, 3)) == 3:
            del container[key]
    try:
        source = read_source(write(folder, files | {name: document}))
    except DefinitionError as error:
        assert all(found.file and found.message for found in error.diagnostics)
    else:
        # What passes must pass again as the pack that it compiles to.
        packed = {path: (folder / path).read_bytes() for path in source.referenced}
        again = read_source(write(folder / "unpacked", packed | source.generated))
        assert mermaid(describe_team(again.team)) == mermaid(describe_team(source.team))
        assert again.team.models == source.team.models
        meerkat_obstacles(source)


@given(st.data())
def test_a_damaged_team_gives_diagnostics_or_a_sound_pack(tmp_path_factory, documents, data):
    damage_and_read(tmp_path_factory.mktemp("team"), documents, data)


@pytest.mark.soak
@settings(max_examples=4000)
@given(st.data())
def test_many_damaged_teams(tmp_path_factory, documents, data):
    damage_and_read(tmp_path_factory.mktemp("team"), documents, data)

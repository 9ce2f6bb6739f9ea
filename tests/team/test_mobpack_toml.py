import json
import tomllib

import pytest

from mobpack.packs.source import meerkat_obstacles, read_source
from mobpack_runtime.errors import InputError
from mobpack_runtime.team import describe_team
from mobpack_runtime.team.definition.extension import ProfileExtras
from tests.team.teams import (
    HEAD,
    LEAD,
    MANIFEST,
    definition,
    findings,
    ours,
    rehearse,
    step,
    write,
)


def compiled(folder, files):
    source = read_source(write(folder, files))
    return source, json.loads(source.generated["definition.json"])


def repeat(*steps, **fields):
    return {"steps": list(steps), "until": "params.done", "max_iterations": 2, **fields}


@pytest.mark.parametrize(
    ("written", "provider", "bare", "full"),
    [
        ("anthropic/claude-x", "anthropic", "claude-x", "anthropic/claude-x"),
        ("gemini-9", "gemini", "gemini-9", "gemini/gemini-9"),
        ("openai/meta/llama", "openai", "meta/llama", "openai/meta/llama"),
        ("openai/openai/gpt-oss", "openai", "openai/gpt-oss", "openai/openai/gpt-oss"),
        ("openai-responses/gpt-x", "openai", "gpt-x", "openai-responses/gpt-x"),
        ("ollama/qwen3:8b", "self_hosted", "qwen3:8b", "ollama/qwen3:8b"),
    ],
)
def test_a_model_compiles_to_a_provider_and_a_bare_id(tmp_path, written, provider, bare, full):
    source, document = compiled(tmp_path, {"mobpack.toml": LEAD.replace("openai/m", written)})
    expected = {"model": bare, "provider": provider, "tools": {"comms": True}}
    assert document["profiles"]["lead"] == expected
    assert source.team.models == {"lead": full}


def test_skills_are_files_names_and_instructions_in_order(tmp_path):
    text = LEAD + (
        'skills = ["skills/a.md", "named", "prompts/c.md"]\ninstructions = "D"\n'
        '[skills.named]\nsource = "inline"\ncontent = "B"\n'
    )
    files = {"mobpack.toml": text, "skills/a.md": "A", "prompts/c.md": "C", "skills/unused.md": ""}
    source, document = compiled(tmp_path, files)
    assert [source.team.skills[n] for n in document["profiles"]["lead"]["skills"]] == list("ABCD")
    assert source.referenced == ["prompts/c.md", "skills/a.md"]
    paths = [skill["path"] for skill in document["skills"].values() if "path" in skill]
    assert paths == ["skills/a.md"]


def test_one_member_yields_a_bare_value_and_several_a_table(tmp_path):
    files = ours({"one": step(schema={"type": "integer"}), "many": step(role="crew")})
    files["mobpack.toml"]["profiles"]["crew"] = {"model": "openai/m", "count": 2}
    outputs = rehearse(write(tmp_path, files)).outputs
    assert isinstance(outputs["one"], int)
    assert list(outputs["many"]) == ["crew-1", "crew-2"]
    assert read_source(tmp_path).team.extension.profiles == {"crew": ProfileExtras(2)}


@pytest.mark.parametrize(
    ("files", "result"),
    [
        (ours({"b": step("a"), "a": step()}), "b"),
        (ours({"a": step(), "b": step()}), None),
        (ours({"a": step(), "b": step("a")}, result="a"), "a"),
        (ours({"a": step(), "b": step("a")}, loops={"l": repeat("a", "b")}), "b"),
    ],
)
def test_the_result_is_the_only_step_that_nothing_waits_for(tmp_path, files, result):
    assert read_source(write(tmp_path, files)).team.extension.flow("main").result == result


def test_input_schema_and_budget_compile_to_meerkats_files(tmp_path):
    text = LEAD + '[input_schema]\nrequired = ["plan"]\n[budget]\nmax_tokens = 5\n'
    source, _ = compiled(tmp_path, {"mobpack.toml": text})
    assert json.loads(source.generated["schemas/main-input.json"]) == {"required": ["plan"]}
    defaults = tomllib.loads(source.generated["config/defaults.toml"].decode())
    assert defaults == {"budget": {"max_tokens": 5}}
    assert "mobpack.json" not in source.generated
    with pytest.raises(InputError, match="'plan' is a required property"):
        rehearse(tmp_path)


def test_meerkats_optional_files_count_too_but_not_twice(tmp_path):
    beside = {
        "schemas/main-input.json": {"type": "object"},
        "config/defaults.toml": {"max_tokens": 9},
    }
    source, _ = compiled(tmp_path, {"mobpack.toml": LEAD} | beside)
    assert source.referenced == sorted(beside)
    assert (source.team.input_schema, source.team.defaults.max_tokens) == ({"type": "object"}, 9)
    twice = findings(tmp_path, {"mobpack.toml": LEAD + "[input_schema]\n[budget]\n"})
    assert [found.location for found in twice] == ["input_schema", "budget"]


def test_the_orchestrator_stands_in_the_head_or_at_the_top(tmp_path):
    for text in (
        'orchestrator = "lead"\n' + LEAD,
        LEAD.replace("\n", '\norchestrator = "lead"\n', 1),
    ):
        assert compiled(tmp_path, {"mobpack.toml": text})[1]["orchestrator"] == {"profile": "lead"}


def test_a_free_form_name_gives_an_id_fit_for_peer_names(tmp_path):
    assert compiled(tmp_path, {"mobpack.toml": LEAD.replace('"t"', '"2 e"')})[1]["id"] == "_2_e"


def test_names_that_differ_only_outside_ascii_are_different_teams(tmp_path):
    ids = [
        compiled(tmp_path, {"mobpack.toml": LEAD.replace('"t"', f'"{name}"')})[1]["id"]
        for name in ("客服", "图书", "café", "cafè", "cafe\u0301")
    ]
    assert len(set(ids)) == 4 and ids[2] == ids[4]
    assert ids[2].startswith("cafe-")


@pytest.mark.parametrize(
    ("test", "value", "holds"),
    [
        ("params.x", True, True),
        ("params.x", 1, False),
        ("not params.x", False, True),
        ("params.x == 'a b'", "a b", True),
        ('params.x != "a"', "a", False),
        ("params.x==7", 7.0, True),
        ("params.x == null", None, True),
        ("params.x > 7", 7, False),
        ("params.x >= 7", 7.0, True),
        ("params.x <= 0.5", 0.75, False),
        ("params.x < -1", -2, True),
    ],
)
def test_one_line_conditions(tmp_path, test, value, holds):
    report = rehearse(write(tmp_path, ours({"a": step(condition=test)})), params={"x": value})
    assert ("a" in report.outputs) == holds


@pytest.mark.parametrize(
    "test", ["", "params.x == yes", "params.x and params.y", "params.x > true", "{{ params.x }}"]
)
def test_other_one_line_conditions_are_refused(tmp_path, test):
    [found] = findings(tmp_path, ours({"a": step(condition=test)}))
    assert (found.code, found.location) == ("invalid_condition", "flows.main.steps.a.condition")


def test_a_flow_is_described_with_the_parameters_that_it_reads(tmp_path):
    def equal(name, value):
        return {"op": "eq", "path": f"params.{name}", "value": value}

    steps = {
        "a": step() | {"message": "{{ params.topic }} {{ params.user.name }} {{ params.size }}"},
        "b": step() | {"for_each": "params.lines", "condition": equal("mode", "deep")},
        "c": step("a") | {"message": "{{ steps.a }} {{ params }}", "condition": equal("size", 3)},
    }
    source, _ = compiled(tmp_path, ours(steps))
    kinds = describe_team(source.team)["flows"]["main"]["params"]
    assert {name for name in kinds if kinds[name] == "text"} == {"topic", "mode"}
    assert {name for name in kinds if kinds[name] == "json"} == {"user", "size", "lines", "*"}


def test_a_dependency_that_crosses_a_loops_edge_moves_to_the_loop(tmp_path):
    steps = {"a": step(), "b": step("a"), "c": step("b", "a"), "d": step("c"), "e": step("outer")}
    loops = {"outer": repeat("b", "inner"), "inner": repeat("c")}
    source, _ = compiled(tmp_path, ours(steps, loops=loops))
    flow = describe_team(source.team)["flows"]["main"]
    places = {n: (p["loop"], p["depends_on"]) for n, p in (flow["steps"] | flow["loops"]).items()}
    assert places == {
        "a": (None, []),
        "outer": (None, ["a"]),
        "b": ("outer", []),
        "inner": ("outer", ["b"]),
        "c": ("inner", []),
        "d": (None, ["outer"]),
        "e": (None, ["outer"]),
    }
    assert rehearse(tmp_path, params={"done": True}).status == "completed"


@pytest.mark.parametrize(
    ("steps", "loops", "code", "location"),
    [
        ({}, {"l": repeat("a", "x")}, "flow_unknown_step", "loops.l.steps[1]"),
        ({}, {"l": repeat()}, "invalid_loop", "loops.l.steps"),
        ({}, {"a": repeat("a")}, "invalid_loop", "loops.a"),
        ({}, {"l": repeat("a"), "m": repeat("a")}, "invalid_loop", "loops.m.steps[0]"),
        ({}, {"l": repeat("a", "m"), "m": repeat("l")}, "flow_cycle_detected", "loops.l.steps"),
        ({}, {"l": repeat("a", until="steps.x")}, "template_unknown_step", "loops.l.until"),
        ({"b": step("l")}, {"l": repeat("b")}, "flow_cycle_detected", "steps.b.depends_on[0]"),
        ({"b": step("x")}, {"l": repeat("b")}, "flow_unknown_step", "steps.b.depends_on[0]"),
        (
            {"b": step("a"), "c": step("b")},
            {"l": repeat("a", "c")},
            "flow_cycle_detected",
            "loops.l.depends_on",
        ),
        (
            {"b": step("a", depends_on_mode="any")},
            {"l": repeat("b")},
            "invalid_loop",
            "steps.b.depends_on[0]",
        ),
        (
            {name: step(branch="x", condition="params.x") for name in "bc"},
            {"l": repeat("b")},
            "invalid_loop",
            "steps.c.branch",
        ),
    ],
)
def test_faults_in_loops_are_reported_where_they_were_written(
    tmp_path, steps, loops, code, location
):
    found = findings(tmp_path, ours({"a": step(), **steps}, loops=loops))
    errors = [(d.code, d.file, d.location) for d in found if d.severity == "error"]
    assert errors == [(code, "mobpack.toml", f"flows.main.{location}")]


def test_a_team_that_cannot_take_a_prompt_or_talk_is_warned(tmp_path):
    pair = LEAD + '[profiles.b]\nmodel = "openai/m"\n'
    assert [d.code for d in findings(tmp_path, {"mobpack.toml": pair})] == ["no_orchestrator"]
    led = 'orchestrator = "lead"\n' + pair
    assert [d.code for d in findings(tmp_path, {"mobpack.toml": led})] == ["no_wiring"]


def chain(length):
    return ours({f"s{n}": step(*[f"s{n - 1}"][:n]) for n in range(length)})


def theirs(written, **files):
    return MANIFEST | {"definition.json": written} | files


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"mobpack.toml": LEAD + "count = 2"}, "profiles.lead.count"),
        ({"mobpack.toml": LEAD + "tools.comms = false"}, "profiles.lead.tools.comms"),
        ({"mobpack.toml": LEAD.replace("openai/", "ollama/")}, "profiles.lead.model"),
        ({"mobpack.toml": LEAD.replace("/m", "/claude-opus-5")}, "profiles.lead.model"),
        ({"mobpack.toml": LEAD + "[compaction]\nrecent_turn_budget = 1"}, "compaction"),
        (
            {"mobpack.toml": LEAD + '[requires]\ncapabilities = ["streaming"]'},
            "requires.capabilities",
        ),
        (ours({"a": step(schema={})}), "flows.main.steps.a.schema"),
        (ours({"a": step(message='{"a": {}}')}), "flows.main.steps.a.message"),
        (
            ours({"a": step(message=[{"type": "image", "path": "a.png"}])}) | {"a.png": ""},
            "flows.main.steps.a.message",
        ),
        (
            ours({"a": step(expected_schema_ref="s.json")}) | {"s.json": {}},
            "flows.main.steps.a.expected_schema_ref",
        ),
        (ours({"a": step()}, loops={"l": repeat("a")}), "flows.main.result"),
        (chain(33), "flows.main"),
        (theirs(definition(id="a b")), "id"),
        (theirs(definition(profiles={"lead": {"model": "gpt-9"}})), "profiles.lead.model"),
        (theirs("\ufeff" + json.dumps(definition())), "definition.json"),
        (
            theirs(definition(skills={"s": {"source": "path", "path": "s.md"}}), **{"s.md": ""}),
            "skills.s",
        ),
    ],
)
def test_what_meerkat_would_ignore_or_refuse_is_named(tmp_path, files, named):
    [obstacle] = meerkat_obstacles(read_source(write(tmp_path, files)))
    assert obstacle.startswith(f"{named}: ")


@pytest.mark.parametrize("files", [chain(32), {"mobpack.toml": LEAD + "[budget]\nmax_tokens = 1"}])
def test_a_plain_team_can_go_to_meerkat(tmp_path, files):
    assert meerkat_obstacles(read_source(write(tmp_path, files))) == []


def test_a_team_needs_a_member(tmp_path):
    assert [found.code for found in findings(tmp_path, {"mobpack.toml": HEAD})] == [
        "empty_profiles"
    ]

import pytest

from mobpack.packs.source import read_source
from mobpack_runtime.team.definition.diagnostics import DefinitionError
from tests.team.teams import (
    LEAD,
    MANIFEST,
    PROFILE,
    definition,
    eq,
    errors_of,
    findings,
    loop,
    node,
    ours,
    step,
    write,
)

STEPS = "flows.main.steps"
NODES = "flows.main.root.nodes"
WHEN = {"branch": "b", "condition": eq("params.x")}


def lead(**fields):
    return definition(profiles={"lead": PROFILE | fields})


def external(address_base="tcp://h", **bridge):
    settings = {"address_base": address_base, "supervisor_bridge": bridge}
    return definition(backend={"default": "external", "external": settings})


def server(**fields):
    return lead(tools={"mcp_servers": [{"name": "s", **fields}]})


def block(**fields):
    return definition({"a": step(message=[fields])})


def rule(role):
    return {"mode": "strict", "rules": [{"from_role": "*", "to_role": role, "allowed": True}]}


BAD_BACKEND = ("invalid_external_backend_config", "backend.external")
BAD_SERVER = ("invalid_mcp_server", "profiles.lead.tools.mcp_servers[0]")
CASES = [
    ({"id": "t"}, "empty_profiles", "profiles"),
    (definition(orchestrator={"profile": "x"}), "missing_orchestrator_profile", "orchestrator"),
    (definition(profiles={"9x": PROFILE}), "invalid_profile_name", "profiles.9x"),
    (definition(profiles={"x\n": PROFILE}), "invalid_profile_name", r"profiles.'x\n'"),
    (definition(profiles={"__flow_x": PROFILE}), "reserved_system_identifier", "profiles.__flow_x"),
    (lead(skills=["x"]), "missing_skill_ref", "profiles.lead.skills[0]"),
    (lead(model="llama3"), "unknown_model", "profiles.lead.model"),
    (lead(realm_profile="x"), "realm_profile", "profiles.lead.realm_profile"),
    (lead(auto_compact_threshold=0), "invalid_value", "profiles.lead.auto_compact_threshold"),
    (lead(runtime_mode="lazy"), "invalid_value", "profiles.lead.runtime_mode"),
    (lead(skills=None), "invalid_type", "profiles.lead.skills"),
    (lead(provider_params={"x": 1}), "unknown_key", "profiles.lead.provider_params.x"),
    (
        lead(provider_params={"provider_tag": {"provider": "openai"}}),
        "invalid_value",
        "profiles.lead.provider_params.provider_tag.provider",
    ),
    (definition(models={"m": {"provider": "other"}}), "invalid_custom_model", "models.m.provider"),
    (
        definition(image_generation_provider="anthropic"),
        "invalid_image_generation_provider",
        "image_generation_provider",
    ),
    (
        lead(image_generation_provider="other"),
        "invalid_image_generation_provider",
        "profiles.lead.image_generation_provider",
    ),
    (
        lead(max_inline_peer_notifications=-2),
        "invalid_inline_peer_notification_threshold",
        "profiles.lead.max_inline_peer_notifications",
    ),
    (
        definition(wiring={"role_wiring": [{"a": "lead", "b": "x"}]}),
        "invalid_wiring_profile",
        "wiring.role_wiring[0].b",
    ),
    (lead(backend="external"), "missing_external_backend_config", "backend.external"),
    (external(" "), *BAD_BACKEND),
    (external(bind_address="localhost:1"), *BAD_BACKEND),
    (external(bind_address="[::]:1"), *BAD_BACKEND),
    (external(advertised_address="h:1"), *BAD_BACKEND),
    (server(), *BAD_SERVER),
    (server(command="x", url="https://example.com"), *BAD_SERVER),
    (server(url="https://good.example@other.example/"), *BAD_SERVER),
    (server(url="https://${HOST}/"), *BAD_SERVER),
    (definition(topology=rule("x")), "topology_unknown_role", "topology.rules[0].to_role"),
    (definition({"a": step(role="x")}), "flow_unknown_role", f"{STEPS}.a.role"),
    (
        definition(supervisor={"role": "x", "escalation_threshold": 1}),
        "flow_unknown_role",
        "supervisor.role",
    ),
    (definition({"a": step("x")}), "flow_unknown_step", f"{STEPS}.a.depends_on[0]"),
    (definition({"a": step(), "b": step()}, {"a": node("a")}), "flow_unknown_step", f"{STEPS}.b"),
    (
        definition({"a": step()}, {"a": node("a"), "b": node("b")}),
        "flow_unknown_step",
        f"{NODES}.b.step_id",
    ),
    (
        definition(
            {"a": step(), "b": step()}, {"a": node("a"), "l": loop("l", {"b": node("b", "a")})}
        ),
        "flow_unknown_step",
        f"{NODES}.l.body.nodes.b.depends_on[0]",
    ),
    (definition({"a": step("b"), "b": step("a")}), "flow_cycle_detected", f"{STEPS}.a.depends_on"),
    (
        definition({"a": step()}, {"a": node("a", "a")}),
        "flow_cycle_detected",
        f"{NODES}.a.depends_on",
    ),
    (
        definition({"a": step()}, {"a": node("a"), "b": node("a")}),
        "flow_cycle_detected",
        f"{NODES}.b.step_id",
    ),
    (
        definition({"a": step()}, {"l": loop("l", {"m": loop("l", {"a": node("a")})})}),
        "flow_cycle_detected",
        f"{NODES}.l.body.nodes.m.loop_id",
    ),
    (
        definition({"a": step(collection_policy={"type": "quorum", "n": 0})}),
        "quorum_invalid",
        f"{STEPS}.a.collection_policy.n",
    ),
    (
        definition({"a": step()}, {"l": loop("l", {"a": node("a")}, max_iterations=0)}),
        "quorum_invalid",
        f"{NODES}.l.max_iterations",
    ),
    (definition({"a": step(**WHEN)}), "branch_group_empty", f"{STEPS}.a.branch"),
    (
        definition({"a": step(**WHEN), "b": step(branch="b")}),
        "branch_step_missing_condition",
        f"{STEPS}.b.condition",
    ),
    (
        definition({"s": step(), "a": step(**WHEN), "b": step("s", **WHEN)}),
        "branch_step_conflicting_deps",
        f"{STEPS}.b.depends_on",
    ),
    (definition({"a": step(condition={"op": "ge"})}), "invalid_value", f"{STEPS}.a.condition"),
    (
        definition({"a": step(expected_schema_ref="{oops")}),
        "invalid_syntax",
        f"{STEPS}.a.expected_schema_ref",
    ),
    (block(type="pdf"), "invalid_value", f"{STEPS}.a.message[0].type"),
    (block(type="text"), "missing_key", f"{STEPS}.a.message[0].text"),
    (block(type="image"), "invalid_image", f"{STEPS}.a.message[0]"),
    (block(type="image", data="aGk="), "invalid_image", f"{STEPS}.a.message[0].media_type"),
    (block(type="image", data="é", media_type="x"), "invalid_image", f"{STEPS}.a.message[0].data"),
    (block(type="image", path="a.png"), "missing_file", f"{STEPS}.a.message[0].path"),
]


@pytest.mark.parametrize(("written", "code", "location"), CASES, ids=[case[1] for case in CASES])
def test_each_fault_is_reported_once_at_its_field(written, code, location):
    assert errors_of(written) == [(code, location)]


@pytest.mark.parametrize(
    "written",
    [
        lead(model="claude-not-yet-released"),
        lead(model="llama3", provider="open_a_i"),
        lead(max_inline_peer_notifications=-1, provider=None),
        external(bind_address="0.0.0.0:1", advertised_address="tcp://h:1"),
        block(type="image", source="inline", media_type="image/png", data="aGk="),
    ],
)
def test_what_looks_odd_but_is_allowed(written):
    assert errors_of(written) == []


def test_warnings_do_not_stop_a_build(tmp_path):
    steps = {"a": step(output_format="json"), "b": step("a", depends_on_mode="any")}
    source = read_source(write(tmp_path, MANIFEST | {"definition.json": definition(steps)}))
    codes = [warning.rpartition("[")[2] for warning in source.warnings]
    assert codes == ["json_output_without_schema]", "branch_join_without_branch]"]


def test_faults_of_every_kind_come_at_once_with_file_field_and_remedy(tmp_path):
    text = LEAD + (
        'skills = ["skills/laed.md"]\ncount = "3"\ninstrutions = "x"\n'
        '[flows.main.steps.a]\nrole = "leed"\nmessage = "{{ steps.z }}"\nschema = "bad.json"\n'
    )
    files = {"mobpack.toml": text, "skills/lead.md": "x", "bad.json": {"type": "strng"}}
    with pytest.raises(DefinitionError) as raised:
        read_source(write(tmp_path, files))
    found = {d.location: d for d in raised.value.diagnostics}
    assert {location: d.code for location, d in found.items()} == {
        "profiles.lead.count": "invalid_type",
        "profiles.lead.instrutions": "unknown_key",
        "profiles.lead.skills[0]": "missing_file",
        f"{STEPS}.a.role": "flow_unknown_role",
        f"{STEPS}.a.message": "template_unknown_step",
        f"{STEPS}.a.schema": "invalid_schema",
    }
    assert {d.file for d in found.values()} == {"mobpack.toml"}
    for meant in ("instructions", "skills/lead.md", "lead"):
        assert f"did you mean '{meant}'?" in str(raised.value)


def test_a_misspelt_required_key_is_one_error(tmp_path):
    [found] = findings(tmp_path, {"mobpack.toml": LEAD.replace("model", "modle")})
    assert found.message == "unknown key; did you mean 'model'?"


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('include = ["x"]\n' + LEAD, "it belongs inside 'mobpack'"),
        (LEAD + "shell = true", "it belongs inside 'tools'"),
        (LEAD + 'input_schema = "x.json"', "it belongs at the top level"),
    ],
)
def test_a_key_in_the_wrong_table_is_shown_its_place(tmp_path, text, remedy):
    [found] = findings(tmp_path, {"mobpack.toml": text})
    assert remedy in found.message


@pytest.mark.parametrize(
    "files",
    [
        MANIFEST | {"definition.json": lead(skils=[])},
        {"mob.toml": {"mob": {"id": "t"}, "profiles": lead(skils=[])["profiles"]}},
    ],
)
def test_an_unknown_key_is_a_warning_in_meerkats_forms(tmp_path, files):
    [found] = findings(tmp_path, files)
    assert (found.severity, found.location) == ("warning", "profiles.lead.skils")


@pytest.mark.parametrize(
    ("name", "content", "code", "location"),
    [
        ("manifest.toml", 'trust = "all"\n' + MANIFEST["manifest.toml"], "invalid_value", "trust"),
        (
            "manifest.toml",
            {"mobpack": {"name": "../x", "version": "1"}},
            "invalid_pack_name",
            "mobpack.name",
        ),
        ("manifest.toml", {"mobpack": {"name": "t"}}, "missing_key", "mobpack.version"),
        (
            "manifest.toml",
            MANIFEST["manifest.toml"] + '[requires]\ncapabilities = ["warp"]',
            "invalid_value",
            "requires.capabilities[0]",
        ),
        ("config/defaults.toml", {"budget": {"max_cost": 1}}, "unknown_key", "budget.max_cost"),
        ("config/defaults.toml", {"max_tokens": -1}, "invalid_value", "max_tokens"),
        ("schemas/main-input.json", {"required": "prompt"}, "invalid_schema", ""),
        ("schemas/main-input.json", "[]", "invalid_type", ""),
        ("mobpack.json", {"format_version": 3, "new": 1}, "newer_format", "format_version"),
        ("mobpack.json", {}, "missing_key", "format_version"),
        ("mobpack.json", {"format_version": 1, "flows": {"x": {}}}, "unknown_flow", "flows.x"),
        ("definition.json", '{"id": "a", "id": "b"}', "invalid_syntax", ""),
        ("definition.json", '{"id": "a", "x": NaN}', "invalid_value", "x"),
        ("definition.json", r'{"id": "\ud800"}', "invalid_value", "id"),
    ],
)
def test_each_file_of_a_pack_is_checked(tmp_path, name, content, code, location):
    [found] = findings(tmp_path, MANIFEST | {"definition.json": definition(), name: content})
    assert (found.code, found.file, found.location) == (code, name, location)


def test_a_step_schema_comes_from_the_pack_and_not_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "host", {"s.json": {}}))
    [found] = findings(tmp_path / "team", ours({"a": step(expected_schema_ref="s.json")}))
    assert found.code == "missing_file"

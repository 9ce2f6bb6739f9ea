import json
import re
import shutil
import tarfile
import tomllib

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

import mobpack
from mobpack.cli import main
from mobpack.packs.starters import STARTERS
from tests.outside_data import ROOT
from tests.team.teams import LEAD, MANIFEST, definition, ours, step, write

EXAMPLE = ROOT / "examples/support-desk"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return call


@pytest.mark.parametrize("template", [name for name in STARTERS if name != "document-review"])
def test_each_starter_is_clean_and_rehearses(cli, template):
    cli(f"init team --template {template}")
    assert cli("validate team --json")["diagnostics"] == []
    report = cli("run team --model rehearsal --prompt hello --json")
    assert report["status"] == "completed"
    assert "hello" in report["result"]


def test_the_example_is_clean_and_rehearses(cli):
    shutil.copytree(EXAMPLE, "desk")
    assert cli("validate desk --json")["diagnostics"] == []
    report = cli(
        "run desk --model rehearsal --prompt hello --param plan=team --allow python --json"
    )
    assert set(report["outputs"]) == {"sort", "billing", "audit", "reply"}


@pytest.mark.parametrize("template", STARTERS)
def test_init_names_the_team_after_its_folder(tmp_path, template):
    files = mobpack.init(tmp_path / "billing", template)
    assert mobpack.validate(tmp_path / "billing").name == "billing"
    assert [file for file in files if template in file.read_text()] == []


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        (".", "here"),
        ("a/b/", "b"),
        ("v1.2", "v1.2"),
        ("My team", "My team"),
        ("e\u0301quipe 支援", "équipe 支援"),
        ('the "A" team', 'the "A" team'),
        ("C:a\\1\nb\udcff", "C-a-1-b-"),
        ("x" * 255, "x" * 200),
        (" ", "team"),
        (".mobpack", "team"),
    ],
    ids=ascii,
)
def test_any_folder_gives_a_team_that_builds_and_runs(tmp_path, monkeypatch, folder, name):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    mobpack.init(folder)
    assert mobpack.build(folder, tmp_path / "t.mobpack", format="meerkat").name == name
    assert mobpack.run(folder, "hello", model="rehearsal").status == "completed"


def test_the_default_starter_goes_to_meerkat(cli):
    cli("init team")
    cli("build team -o t.mobpack --format meerkat")
    assert cli("inspect t.mobpack --json")["format"] == "meerkat"


@pytest.mark.parametrize("taken", ["skills/lead.md", "skills", "mob.toml"])
def test_init_writes_nothing_if_anything_is_in_the_way(cli, tmp_path, taken):
    write(tmp_path / "team", {taken: "mine"})
    assert "is there already" in cli("init team", 2)
    assert [p.read_text() for p in (tmp_path / "team").rglob("*") if p.is_file()] == ["mine"]


def test_validate_and_build_report_alike_and_leave_no_pack(cli, tmp_path):
    write(tmp_path / "team", ours({"a": step(role="x", schema="gone.json")}))
    found = cli("validate team --json", 2)["diagnostics"]
    assert {d["code"] for d in found} == {"missing_file", "flow_unknown_role"}
    for output in (cli("validate team", 2), cli("build team -o t.mobpack", 2)):
        assert all(
            f"mobpack.toml:{d['line']}:{d['column']}: {d['location']}: " in output for d in found
        )
    assert not (tmp_path / "t.mobpack").exists()


def test_validate_verifies_a_pack_and_inspect_does_not(cli):
    for line in ("init team", "keygen -o me.key", "build team -o t.mobpack --sign me.key"):
        cli(line)
    cli("validate t.mobpack", 3)
    about = cli("inspect t.mobpack --json")
    assert cli("validate t.mobpack --key me.key.pub --json")["digest"] == about["digest"]
    assert "skills/lead.md" in [file["path"] for file in about["files"]]
    assert "unknown: a key that calls itself 'me'" in cli("inspect t.mobpack")
    cli("trust add me.key.pub --name ops")
    assert f"trusted: ops, {about['signers'][0]['fingerprint']}" in cli("inspect t.mobpack")


def test_inspect_shows_a_pack_whose_definition_is_wrong(cli, tmp_path):
    written = definition({"a": step("gone")}, profiles={"lead": {"tools": {"shell": True}}})
    write(tmp_path, MANIFEST | {"definition.json": written})
    with tarfile.open("t.mobpack", "w:gz") as archive:
        archive.add("manifest.toml")
        archive.add("definition.json")
    shown = cli("inspect t.mobpack")
    assert "shell: lead runs any command" in shown
    assert re.search(r"error: definition.json:\d+:\d+: profiles.lead.model: is missing", shown)
    assert 'f0s0["a<br>lead"]' in cli("inspect t.mobpack --graph")
    assert "profiles.lead.model" in cli("run t.mobpack --trust-policy permissive --prompt x", 2)


def test_a_packs_text_cannot_forge_a_line_or_steer_the_terminal(cli, tmp_path):
    forged = "\nSigners\n  trusted: \x1b[2J"
    files = ours({forged: step()}, description=forged)
    files["mobpack.toml"]["mobpack"]["description"] = forged
    write(tmp_path / "team", files)
    write(tmp_path / "plain", ours({"a": step()}))
    for shown in (cli("inspect team"), cli("diff plain team")):
        assert shown.splitlines().count("Signers") == 1
        assert "\x1b" not in shown


def test_the_graph_shows_loops_branches_and_wiring(cli):
    shutil.copytree(EXAMPLE, "desk")
    cli("init panel --template review-panel")
    cli("init room --template incident-room")
    assert 'f0s0 -.->|"desk"| f0s1' in cli("inspect desk --graph")
    assert 'subgraph f0l0["loop revise, up to 4 times"]' in cli("inspect panel --graph")
    wires = re.findall(r"p(\d) --- p(\d)", cli("inspect room --graph"))
    assert wires == [("0", "1"), ("0", "2"), ("0", "3"), ("1", "2")]


def test_names_in_the_graph_stay_text(cli, tmp_path):
    write(tmp_path / "team", ours({'"]\nclick x <b>`%%#1; direction LR _é_a_': step()}))
    assert (
        '"#34;#93;#10;click x #60;b#62;#96;#37;#37;#35;1#59; direction#32;LR #95;é_a#95;<br>lead"'
    ) in cli("inspect team --graph")


def test_diff_puts_new_powers_first_then_signers_prompts_and_files(cli, tmp_path):
    base = LEAD + 'skills = ["skills/a.md"]\n'
    server = 'tools.mcp_servers = [{name = "logs", command = "%s"}]\n'
    write(tmp_path / "a", {"mobpack.toml": base + server % "old", "skills/a.md": "one\ntwo\n"})
    newer = base.replace("/m", "/n") + server % "new" + "tools.shell = true\ncount = 2"
    write(tmp_path / "b", {"mobpack.toml": newer, "skills/a.md": "one\n2\n", "assets/x": ""})
    cli("keygen -o me.key")
    cli("build b -o b.mobpack --sign me.key")
    titles = [line for line in cli("diff a b.mobpack").splitlines()[2:] if line[:1].isalpha()]
    assert titles == ["NEW POWERS", "Signers", "Prompts", "Settings", "Files"]
    changes = cli("diff a b.mobpack --json")
    assert [power["power"] for power in changes["powers"]["added"]] == ["shell"]
    assert changes["powers"]["changed"] == [{"power": "mcp:logs", "uses": ["lead starts new"]}]
    assert [signer["claimed_name"] for signer in changes["signers"]["added"]] == ["me"]
    assert changes["prompts"][0]["lines"][1:4] == [" one", "-two", "+2"]
    assert {change["location"]: change["after"] for change in changes["settings"]} == {
        "profiles.lead.model": "openai/n",
        "profiles.lead.tools.shell": True,
        "profiles.lead.tools.mcp_servers[0].command": "new",
        "profiles.lead.count": 2,
    }
    assert changes["files"]["added"] == ["assets/x", "mobpack.json"]
    assert cli("diff b.mobpack a --json")["powers"]["removed"][0]["power"] == "shell"
    assert "No differences." in cli("diff a a")


def test_the_editor_schema_takes_our_teams_and_refuses_mistakes(cli):
    schema = json.loads(cli("schema"))
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    starters = (ROOT / "templates/mobpack_templates/starters").iterdir()
    for folder in (EXAMPLE, *starters):
        validator.validate(tomllib.loads((folder / "mobpack.toml").read_text("utf-8")))
    for mistake in ("count = 0", "skils = []", 'tools.shell = "yes"'):
        assert not validator.is_valid(tomllib.loads(LEAD + mistake))

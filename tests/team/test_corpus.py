"""Definitions and packs that were written for Meerkat."""

import json
import shutil

import pytest

from mobpack.packs.inspection import inspect
from mobpack.packs.validation import validate
from mobpack_runtime.errors import InputError
from tests.outside_data import OUTSIDE_DATA
from tests.team.teams import MANIFEST, rehearse, write

pytestmark = pytest.mark.outside_data
CORPUS = OUTSIDE_DATA / "corpus"

RUNS = [
    "docs-callable-pack",
    "docs-mobs-guide",
    "docs-rpc-create",  # no comms, which stops only Meerkat
    "ex017-coding-swarm",
    "ex017-custom",
    "ex017-mob-toml",
    "ex018-custom",
    "ex018-research-team",
    "ex019-custom",
    "ex028-release-triage",
    "ex031-diplomacy-runtime",
    "ex031-narrator",
    "smoke-callable",
    "unit-toml/flow-default-output",
    "unit-toml/flow-text-output",
]
LOADS = [
    "ex031-faction",  # no flow and no orchestrator: its host addresses the members
    "smoke-adaptive",
    # These two want JSON from a model that is shown no schema.
    "unit-toml/flow-json-output",
    "unit-toml/flow-schema-output",
]
ERRORS = {
    "browser-safe-signed": {"empty_profiles"},
    "ex019-pipeline": {"missing_file"},  # its schema is on Meerkat's host, not in the folder
    "ex032-dev-team": {"unknown_key"},
    "unit-toml/code-review": {"missing_file"},
    "unit-toml/flow-mob": {"missing_file"},
    "unit-toml/minimal": {"empty_profiles"},
    "unit-toml/no-spawn-policy": {"empty_profiles"},
    "unit-toml/schema-mob": {"missing_file"},
    "unit-toml/table-orchestrator": {"empty_profiles", "missing_orchestrator_profile"},
    "unit-toml/with-policy": {"empty_profiles"},
}


def as_source(name, tmp_path):
    """A definition.json that was never in a pack is given a manifest."""
    folder = shutil.copytree(CORPUS / name, tmp_path / "team")
    if (folder / "definition.json").exists() and not (folder / "manifest.toml").exists():
        write(folder, MANIFEST)
    return folder


def test_every_whole_definition_has_an_expected_outcome():
    found = [*CORPUS.rglob("mob.toml"), *CORPUS.rglob("definition.json")]
    names = {path.parent.relative_to(CORPUS).as_posix() for path in found}
    assert names == {*RUNS, *LOADS, *ERRORS}


@pytest.mark.parametrize("name", [*RUNS, *LOADS, *ERRORS])
def test_diagnostics(tmp_path, name):
    diagnostics = validate(as_source(name, tmp_path)).diagnostics
    assert {d.code for d in diagnostics if d.severity == "error"} == ERRORS.get(name, set())
    ignored = [
        d.location for d in diagnostics if (d.code, d.severity) == ("unknown_key", "warning")
    ]
    assert ignored == (["mcp_servers"] if name == "ex032-dev-team" else [])


@pytest.mark.parametrize("name", RUNS)
def test_a_valid_team_rehearses(tmp_path, name):
    folder = as_source(name, tmp_path)
    params = {"summary": "x"} if name == "ex031-narrator" else {"severity": "low"}
    report = rehearse(folder, params=params, allow=inspect(folder)["powers"])
    assert report.status == "completed"


@pytest.mark.parametrize("name", ["ex019-pipeline", "unit-toml/flow-mob", "unit-toml/schema-mob"])
def test_a_team_is_valid_once_its_schema_is_in_the_folder(tmp_path, name):
    assert validate(write(as_source(name, tmp_path), {"schemas/join.json": {}})).valid


@pytest.mark.parametrize(
    ("name", "lacks"),
    [("smoke-adaptive", "adaptive flows"), ("browser-safe-signed", "a team without profiles")],
)
def test_a_pack_that_cannot_run_still_inspects(name, lacks):
    assert inspect(CORPUS / name)["unsupported"] == [lacks]


def test_an_adaptive_pack_is_refused_by_name():
    with pytest.raises(InputError, match="adaptive flows"):
        rehearse(CORPUS / "smoke-adaptive", params={"objective": "x"})


def test_the_input_schema_takes_effect():
    with pytest.raises(InputError, match="severity"):
        rehearse(CORPUS / "docs-callable-pack")


def test_the_guides_manifest_defaults_and_fragments_are_read_whole(tmp_path):
    guide = CORPUS / "docs-mobs-guide"
    written = json.loads((guide / "definition.json").read_bytes())
    written["profiles"]["writer"] = written["profiles"]["lead"]
    folder = as_source("docs-manifest-defaults", tmp_path)
    for fragment in ("flows-dag.json", "flows-advisory.json"):
        flows = json.loads((guide / "fragments" / fragment).read_bytes())
        found = validate(write(folder, {"definition.json": written | flows})).diagnostics
        assert {d.code for d in found} <= {"branch_join_without_branch"}
    for fragment in ("custom-model.toml", "profile-provider.toml"):
        text = (guide / "fragments" / fragment).read_text("utf-8") + '\n[mob]\nid = "t"\n'
        assert validate(write(tmp_path / fragment, {"mob.toml": text})).diagnostics == []

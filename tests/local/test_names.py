"""What a model id may name, and who may name it."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mobpack
from mobpack.api.mobs import open_providers
from mobpack.local.names import HubFile, weights_of
from mobpack.platform.home import user_folder
from mobpack_runtime.team import team_from_definition
from tests.local.support import write_team
from tests.server.support import RpcError, Served


@pytest.mark.parametrize("model", ["local/small.gguf", "local/hf:maker/repo/small.gguf"])
def test_a_team_can_name_no_path_and_no_download(tmp_path, hub, model):
    with pytest.raises(mobpack.DefinitionError, match="a team cannot name"):
        mobpack.run(write_team(tmp_path / "team", model), "Go")
    assert hub.requests == []


@pytest.mark.parametrize(
    "definition",
    [
        {"profiles": {"a": {"model": "local/small.gguf"}}},
        {"profiles": {"a": {"model": "small.gguf", "provider": "local"}}},
        {"profiles": {"a": {"model": "x.gguf"}}, "models": {"x.gguf": {"provider": "local"}}},
    ],
)
def test_nor_can_a_definition_such_as_a_member_writes(definition):
    with pytest.raises(mobpack.DefinitionError):
        team_from_definition({"id": "own", **definition})


def test_nor_can_the_caller_of_a_server(tmp_path, hub):
    with Served(write_team(tmp_path / "team", "rehearsal"), "--drain", "0") as server:
        for model in f"local/{tmp_path}/small.gguf", "local/hf:maker/repo/small.gguf":
            with pytest.raises(RpcError, match="is not offered here"):
                server.rpc("run/start", prompt="Go", model=model)
    assert hub.requests == []


def test_a_team_may_name_local():
    team = team_from_definition({"id": "own", "profiles": {"a": {"model": "local"}}})
    assert team.models == {"a": "local"}


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("local/", "where there is no file"),
        ("local/absent.gguf", "absent.gguf, where there is no file"),
        ("local/~nobody-at-all/x.gguf", "where there is no file"),
        ("local/" + "x" * 5_000, "where there is no file"),
        ("local/team/mobpack.toml", "is not a GGUF file"),
        ("local/hf:maker/repo", "must name hf:OWNER/REPO/FILE.gguf"),
        ("local/hf:maker/repo/../../x.gguf", "must name hf:OWNER/REPO/FILE.gguf"),
        ("local/hf:maker/repo/x-00001-of-00002.gguf", "is in several files"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_id_stops_the_run_before_it_is_stored(tmp_path, monkeypatch, model, complaint):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mobpack.InputError, match=complaint):
        mobpack.run(write_team(tmp_path / "team"), "Go", model=model)
    assert mobpack.runs() == []


@given(st.lists(st.sampled_from(["a", "B-1", "/", "..", ".", "\\", "\0", "\n", "?", ".gguf"])))
def test_no_name_on_the_hub_leads_out_of_the_cache(parts):
    try:
        weights = weights_of(f"local/hf:maker/repo/{''.join(parts)}.gguf")
    except mobpack.InputError:
        return
    assert weights.path.resolve().parents[1] == (user_folder("cache") / "models").resolve()


def test_the_operator_chooses_what_local_stands_for(monkeypatch):
    assert weights_of("local") == HubFile("Qwen/Qwen3-4B-GGUF", "Qwen3-4B-Q4_K_M.gguf")
    monkeypatch.setenv("MOBPACK_LOCAL_MODEL", "hf:maker/repo/q4/small.gguf")
    assert weights_of("local") == HubFile("maker/repo", "q4/small.gguf")


async def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("MOBPACK_LOCAL_CONTEXT", "lots")
    async with open_providers() as models:
        with pytest.raises(mobpack.InputError, match="MOBPACK_LOCAL_CONTEXT must be a whole"):
            models.check("local")


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch, hub):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(mobpack.InputError, match="need the `local` extra"):
        mobpack.run(write_team(tmp_path / "team"), "Go")
    assert hub.requests == []


def test_another_model_imports_none_of_it(tmp_path):
    program = (
        "import sys, mobpack; mobpack.run(sys.argv[1], 'Go', model='rehearsal');"
        "print([name for name in sys.modules if name.startswith('mobpack.local')])"
    )
    command = [sys.executable, "-c", program, write_team(tmp_path / "team")]
    assert subprocess.check_output(command, text=True) == "[]\n"

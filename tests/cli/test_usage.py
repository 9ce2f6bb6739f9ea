"""What the command says to someone who mistypes, or whose machine is in the way."""

import errno
import json
import os
import shlex

import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from mobpack.cli import main
from tests.cli.commands import write_team


@pytest.fixture(autouse=True)
def _beside_a_team(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_team(tmp_path / "team")


def said(*words):
    return CliRunner().invoke(main, words).output


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("rnu team", "Did you mean 'run'?"),
        ("run team/mobpack.toml", "Give its folder: team"),
        ("run team hello", "as the task, give --prompt hello"),
        ("run team it is slow", "as the task, give --prompt 'it is slow'"),
        ("run team team/mobpack.toml", "as a file, give --file NAME=team/mobpack.toml"),
        ("run team --allow net:example.com:443", "'net:example.com:443' names no host"),
        ("logs 123", "`mobpack runs` lists them"),
    ],
)
def test_a_slip_gets_its_remedy(command, remedy):
    assert remedy in said(*command.split())


def test_a_missing_run_gets_its_remedy_once():
    assert said("logs", "123") == "error: there is no run '123'\n`mobpack runs` lists them.\n"


def test_a_missing_grant_says_how_to_store_it(tmp_path):
    source = tmp_path / "team" / "mobpack.toml"
    source.write_text(
        source.read_text().replace("instructions", "tools.shell = true\ninstructions")
    )
    assert "mobpack allow add" in said("run", "team", "-p", "Hello", "-m", "rehearsal")


@pytest.mark.parametrize("name", ["my team.mobpack", "-team.mobpack"])
def test_a_suggested_command_can_be_pasted(name):
    suggested = said("build", "team", f"--output={name}").partition("Not signed yet: mobpack")[2]
    said("keygen", "-o", "KEY")
    assert said(*shlex.split(suggested)).startswith("Signed")


def test_a_home_that_cannot_be_written_names_the_way_out(monkeypatch):
    def refuse(path, *_, **__):  # modes do not stop root, who may be running the tests
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    said("keygen", "-o", "me.key")
    monkeypatch.setattr("os.mkdir", refuse)
    assert "set MOBPACK_HOME" in said("trust", "add", "me.key.pub")
    assert "set MOBPACK_HOME" in said("run", "team", "-p", "Hello", "-m", "rehearsal")
    assert "MOBPACK_HOME" not in said("init", "elsewhere")


@pytest.mark.parametrize(
    "before", ["run", "inspect", "diff a", "trust add", "sign a --key", "run a --replay", "serve"]
)
def test_the_shell_completes_paths(before):
    found = ShellComplete(main, {}, "mobpack", "").get_completions(before.split(), "te")
    assert [item.type for item in found] == ["file"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [('name =\xa0"a"', "NO-BREAK SPACE"), ("name = \u201ca\u201d", "LEFT DOUBLE QUOTATION MARK")],
)
def test_a_pasted_lookalike_is_named(tmp_path, line, cause):
    (tmp_path / "team" / "mobpack.toml").write_bytes(f"[mobpack]\r\n{line}\r\n".encode())
    assert cause in said("validate", "team")


def test_json_can_name_a_file_whose_name_is_not_utf_8():
    name = os.fsdecode(b"\xff.key")
    assert (
        name
        in json.loads(CliRunner().invoke(main, ["keygen", "-o", name, "--json"]).stdout).values()
    )


def test_a_call_cannot_be_both_approved_and_denied():
    assert "choose one" in said("resume", "run", "--approve", "a.1.0", "--deny", "a.1.0")

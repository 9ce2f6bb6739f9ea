"""A signature that records the git commit of its source."""

import json
import os
import subprocess
from base64 import b64decode
from pathlib import Path

import pytest

from tests.packs.helpers import cli, cli_json, make_team, tar_files, write_files

BUILD = ("build", "team", "-o", "team/out.mobpack", "--sign", "ana.key")


def git(*arguments):
    command = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com", *arguments]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def commit(ana):
    make_team(files={"assets/café.md": "Open", ".gitignore": "*.bin", "assets/gone.md": "Soon"})
    write_files(".", {"elsewhere.txt": "One"})
    git("init", "-q")
    git("add", "team", "elsewhere.txt")
    git("commit", "-qm", "First")
    return git("rev-parse", "HEAD")


def recorded():
    return [each["revision"] for each in cli_json("verify", "team/out.mobpack")["signatures"]]


def test_verify_shows_the_commit_and_a_renewed_signature_keeps_it(commit, bo):
    write_files(".", {"elsewhere.txt": "Two", "team/notes.txt": "Not packed"})
    write_files("team", {"assets/old.key": Path(bo).read_bytes()})
    assert "needs mobpack 0.2.0" in cli(*BUILD, "--revision").stderr
    assert f"source  git {commit}\n" in cli("verify", "team/out.mobpack").stdout
    cli("sign", "team/out.mobpack", "--key", bo)
    cli("sign", "team/out.mobpack", "--key", "ana.key", "--expires", "90d")
    assert recorded() == [None, commit]


def test_unasked_the_signature_has_no_such_field(commit):
    cli(*BUILD)
    envelope = tar_files(Path("team/out.mobpack").read_bytes())[".mobpack/signatures.jsonl"]
    assert b"revision" not in b64decode(json.loads(envelope)["payload"])


@pytest.mark.parametrize("path", ["skills/lead.md", "assets/new.md", "assets/ignored.bin", None])
def test_a_source_that_differs_from_its_commit_is_marked(commit, path):
    if path:
        write_files("team", {path: "Changed"})
    else:
        Path("team/assets/gone.md").unlink()
    cli(*BUILD, "--revision")
    assert recorded() == [f"{commit}-dirty"]


def test_without_a_commit_a_key_or_git_nothing_is_built(ana, monkeypatch):
    make_team()
    assert "Commit it first" in cli(*BUILD, "--revision", status=2).stderr
    assert "--sign" in cli(*BUILD[:4], "--revision", status=2).stderr
    assert "no revision" in cli(*BUILD, "--revision", "--format", "meerkat", status=2).stderr
    monkeypatch.setenv("PATH", "")
    assert "needs git" in cli(*BUILD, "--revision", status=2).stderr
    assert not list(Path("team").glob("*out*"))

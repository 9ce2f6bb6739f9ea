"""The workflow in the author's guide is valid, and its commands work."""

import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cli.commands import mobpack
from tests.model_server import ModelServer
from tests.outside_data import ROOT, TEST_CACHE
from tests.test_docs import examples

WORKFLOW = Path(".github/workflows/team.yml")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _, title, body in examples(ROOT / "docs/writing.md"):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body)
    git = ["git", "-c", "user.name=Author", "-c", "user.email=author@example.com"]
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Write the team"]:
        subprocess.run([*git, *arguments], check=True, capture_output=True)


@pytest.mark.micromamba
def test_actionlint_finds_nothing():
    actionlint = TEST_CACHE / "actionlint/bin/actionlint"
    if not actionlint.exists():
        install = ["micromamba", "create", "-qy", "-p", actionlint.parents[1], "-c", "conda-forge"]
        subprocess.run([*install, "--no-deps", "actionlint"], check=True)
    done = subprocess.run([actionlint, WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def answer(body):
    is_checker = "Approve an answer" in body["messages"][0]["content"]
    return '{"fault": "", "approved": true}' if is_checker else "That is 8.50 EUR."


def test_its_commands_test_evaluate_sign_and_publish(home, monkeypatch):
    (TEST_CACHE / "web").mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir()
    (home / "cache/web").symlink_to(TEST_CACHE / "web")
    mobpack("keygen", "-o", "me.key")
    monkeypatch.setenv("SIGNING_KEY", Path("me.key").read_text())
    record = ["--model=rehearsal", "--prompt=Hello", "--record=parcels/tests/hello.json"]
    mobpack("run", "parcels", "--allow=python", *record)

    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["publish"]["steps"]
    commands = [shlex.split(step["run"]) for step in steps if "run" in step]
    with ModelServer(answer) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        for program, command, *arguments in commands[1:]:
            assert program == "mobpack"
            on_loopback = ["--model=openai/gpt-5.5"] if command == "eval" else []
            mobpack(command, *arguments, *on_loopback)
    assert len(server.requests) == 2
    assert Path("site/index.html").exists()

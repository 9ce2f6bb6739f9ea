"""A person's reason for denying a tool call reaches the model."""

import os
import pty
import subprocess

import pytest

from tests.cli.commands import MOBPACK, mobpack, mobpack_json, write_team
from tests.model_server import Answer, ModelServer, last_text

REASON = "Wrong account, use «ops»"


@pytest.fixture
def folder(tmp_path):
    file = write_team(tmp_path / "team") / "mobpack.toml"
    file.write_text(file.read_text().replace('"Write."', '"Write."\ntools.shell = true'))
    return file.parent


@pytest.fixture
def server(tmp_path):
    call = Answer(calls=[("shell", {"command": f"touch {tmp_path / 'ran'}"})])
    with ModelServer([call, "one", "two"]) as server:
        yield server
    assert not (tmp_path / "ran").exists()


def test_resume_gives_the_reason(folder, server):
    parked = mobpack_json("run", folder, "-p", "Go", "--allow", "shell", status=4, env=server.env)
    denial = ("--deny", parked["approvals"][0]["call_id"], "--reason", REASON)
    done = mobpack("resume", parked["run_id"], "--allow", "shell", *denial, env=server.env)
    assert done.stdout == "two\n"
    assert REASON in last_text(server.requests[1])


def test_a_reason_needs_a_denial():
    assert "--deny" in mobpack("resume", "3f9a1c07be42", "--reason", REASON, status=2).stderr


def test_a_reason_can_be_typed_at_a_terminal(folder, server):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*MOBPACK, "run", folder, "-p", "Go", "--allow", "shell"],
        stdin=theirs,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | server.env | {"TERM": "xterm"},
    ) as run:
        os.close(theirs)
        screen = b""
        while b"Allow it?" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, f"{REASON}\n".encode())
        assert run.stdout.read() == b"two\n"
    os.close(ours)
    assert REASON in last_text(server.requests[1])

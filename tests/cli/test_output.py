"""A file or a pipe gets a model's text as it is. A terminal cannot be steered by it."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.cli.commands import MOBPACK, mobpack, mobpack_json, write_team
from tests.model_server import ModelServer

TEXT = "a,b\r\nc\rd\x0ce \x1b[31mred\x1b[0m \x9b2J \u202eend"


def redirected(*words, env=None):
    command = [*MOBPACK, *map(str, words)]
    done = subprocess.run(command, capture_output=True, env=os.environ | (env or {}), check=True)
    return done.stdout.decode()


def on_a_terminal(*words, env=None):
    screen, terminal = pty.openpty()
    command = [*MOBPACK, *map(str, words)]
    shown = b""
    with subprocess.Popen(command, stdout=terminal, env=os.environ | (env or {})) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    return shown.decode().replace("\r\n", "\n")


@pytest.fixture
def server():
    with ModelServer(TEXT) as server:
        yield server


@pytest.fixture
def commands(tmp_path, server):
    """Each command that prints a result or a transcript."""
    team = write_team(tmp_path / "team")
    run = mobpack_json("run", team, "-p", "go", "--mob", "desk", env=server.env)
    mobpack("mob", "spawn", "desk", "ana", "--profile", "writer", env=server.env)
    return {
        "run": ["run", team, "-p", "go"],
        "resume": ["resume", run["run_id"]],
        "send": ["mob", "send", "desk", "ana", "go", "--internal"],
        "history": ["mob", "history", "desk", "ana"],
        "logs": ["logs", run["run_id"]],
    }


def test_a_file_gets_the_exact_text(commands, server):
    printed = {name: redirected(*words, env=server.env) for name, words in commands.items()}

    for name in "run", "resume", "send":
        assert printed[name] == f"{TEXT}\n"
    assert printed["history"].endswith(f"assistant: {TEXT}\n")
    assert TEXT.replace("\n", "\n    ") in printed["logs"]


def test_a_terminal_gets_escapes(commands, server):
    for words in commands.values():
        shown = on_a_terminal(*words, env=server.env)
        assert r"c\rd\x0ce \x1b[31mred\x1b[0m \x9b2J \u202eend" in shown


def test_json_on_a_terminal_is_harmless_and_means_the_same(commands):
    for words in commands["resume"], commands["logs"]:
        shown = on_a_terminal(*words, "--json")
        assert shown.replace("\n", "").isprintable()
        assert json.loads(shown) == mobpack_json(*words)


def test_a_result_with_a_schema_stays_json(tmp_path, server):
    team = write_team(tmp_path / "team")
    with (team / "mobpack.toml").open("a") as file:
        file.write('schema = { type = "object" }\n')
    server.script = {"text": TEXT}

    for printing in redirected, on_a_terminal:
        assert json.loads(printing("run", team, "-p", "go", env=server.env)) == {"text": TEXT}

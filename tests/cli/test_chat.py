"""`mobpack chat`, on a terminal and through a pipe."""

import os
from pathlib import Path

import pytest

from tests.cli.commands import mobpack, mobpack_json, write_team
from tests.cli.teams import asking, write
from tests.cli.terminal import CTRL_C, CTRL_D, EDITING, Terminal
from tests.model_server import Answer, ModelServer, echo, error, last_text
from tests.traces import files_with

UP = "\x1b[A"
HOME = "\x01"


def model(body):
    match last_text(body).rpartition("\n\n")[2]:
        case "ramble":
            return Answer("Once upon a time", hang=True)
        case "tea":
            return Answer(calls=[("ask_user", {"question": "Milk?", "choices": ["oat", "none"]})])
        case "act":
            return Answer(calls=[("shell", {"command": "echo did-$((6*7))"})])
        case "break":
            return error(400, "no good")
    return echo(body)


@pytest.fixture
def server():
    with ModelServer(model) as server:
        yield server


def say(terminal, keys):
    terminal.type(keys, at=EDITING)


def heard(server):
    return [message["content"] for message in server.requests[-1]["messages"][1:]]


def test_piped_lines_are_one_conversation_that_leaves_nothing_behind(tmp_path, server):
    done = mobpack("chat", write(tmp_path / "t"), input="zebra\n\ntea\n1\nlast", env=server.env)
    assert done.stdout == "Re: zebra\nRe: oat\nRe: last\n"
    assert heard(server)[:2] == ["zebra", "Re: zebra"]
    home = Path(os.environ["MOBPACK_HOME"])
    assert not home.exists() or not files_with(home, "zebra")


def test_a_failed_message_does_not_end_a_piped_chat_but_shows_in_its_status(tmp_path, server):
    done = mobpack("chat", write(tmp_path / "t"), input="break\nhi\n", env=server.env, status=1)
    assert "no good" in done.stderr and done.stdout.endswith("hi\n")


def test_each_message_runs_a_teams_flow(tmp_path, server):
    done = mobpack("chat", write_team(tmp_path / "t"), input="a\nb\n", env=server.env)
    assert done.stdout == "Re: then Re: a\nRe: then Re: b\n"


def test_a_message_fills_the_one_text_that_a_flow_lacks(tmp_path, server):
    flow = """
[input_schema]
required = ["topic", "n"]
properties = { topic = { type = "string" }, n = { type = "integer" } }
[flows.main.steps.s]
role = "lead"
message = "{{ params.n }} on {{ params.topic }}"
"""
    team = write(tmp_path / "t", flow)
    done = mobpack("chat", team, "--param", "n=3", input="owls\n", env=server.env)
    assert done.stdout == "Re: 3 on owls\n"


def test_a_missing_key_is_reported_before_anything_is_typed(tmp_path):
    done = mobpack("chat", write(tmp_path / "t"), "--mob", "m", input="", status=2)
    assert "OPENAI_API_KEY" in done.stderr


def test_a_question_that_was_left_is_asked_the_next_day(tmp_path):
    team = asking(tmp_path / "t")
    assert "--answer" in mobpack("chat", team, "--mob", "m", input="go\n", status=4).stderr
    assert mobpack("chat", team, "--mob", "m", input="Irish\n").stdout == "Irish\n"


def test_ctrl_c_stops_a_turn_and_clears_a_line_and_ctrl_d_leaves(tmp_path, server):
    with Terminal("chat", write(tmp_path / "t"), env=server.env) as terminal:
        say(terminal, "ramble\r")
        terminal.type(CTRL_C, at="Once upon a time")  # which is so streamed
        terminal.expect("Stopped.")
        say(terminal, "tea\r")
        terminal.type(CTRL_C, at="Answer:")
        terminal.expect("Stopped.")
        say(terminal, f"never sent{CTRL_C}")
        say(terminal, f"world{HOME}hello \r")
        terminal.expect("Re:")
        say(terminal, CTRL_D)
        assert terminal.status() == 0
    assert last_text(server.requests[-1]).endswith("hello world")
    assert "never sent" not in str(server.requests)


def test_approvals_and_questions_are_asked_in_line(tmp_path, server):
    team = write(tmp_path / "t", "tools.shell = true\n")
    with Terminal("chat", team, "--allow", "shell", env=server.env) as terminal:
        say(terminal, "tea\r")
        terminal.expect("lead asks: Milk?")
        terminal.type("none\r", at="Answer:")
        terminal.expect("Re: none")
        say(terminal, "act\r")
        terminal.type("y\r", at="Allow it?")
        terminal.expect("did-42")
        say(terminal, CTRL_D)
        assert terminal.status() == 0


def test_a_named_chat_shows_where_it_left_off_and_recalls_its_lines(tmp_path, server):
    team = write(tmp_path / "t")
    mobpack("chat", team, "--mob", "desk", input="zebra\n", env=server.env)
    with Terminal("chat", team, "--mob", "desk", env=server.env) as terminal:
        terminal.expect("You left off")
        terminal.expect("Re: zebra")
        say(terminal, UP)
        terminal.type("s\r", at="zebra")
        terminal.expect("Re: zebras")
        terminal.expect(EDITING)
        terminal.process.terminate()
        assert terminal.status() == 130
    assert heard(server) == ["zebra", "Re: zebra", "zebras"]
    assert [run["status"] for run in mobpack_json("runs")] == ["completed"] * 2
    mobpack("mob", "destroy", "desk")
    assert not files_with(os.environ["MOBPACK_HOME"], "zebra")


def test_only_the_lead_speaks_while_its_peers_work(tmp_path):
    team = write(tmp_path / "t", '[profiles.aide]\nmodel = "openai/aide"\n')
    file = team / "mobpack.toml"
    wiring = "[wiring]\nauto_wire_orchestrator = true\n"
    file.write_text(f'orchestrator = "lead"\n{file.read_text()}{wiring}')

    def crew(body):
        if body["model"] == "aide":
            return "muttering"
        if last_text(body).endswith("go"):
            return Answer(calls=[("send_message", {"peer_id": "aide", "body": "look"})])
        return "Passed on."

    with ModelServer(crew) as server, Terminal("chat", team, env=server.env) as terminal:
        say(terminal, "go\r")
        terminal.expect("lead wrote to aide")
        say(terminal, CTRL_D)
        assert terminal.status() == 0
    assert "Passed on." in terminal.screen and "muttering" not in terminal.screen
    assert "aide" in [request["model"] for request in server.requests]


def test_an_attached_file_reaches_the_lead_once(tmp_path, server):
    file = tmp_path / "my notes.txt"
    file.write_text("The code is 4711.")
    lines = f"/attach '{file}'\nRead it\nThanks\n"
    mobpack("chat", write(tmp_path / "t"), input=lines, env=server.env)
    assert "The code is 4711." in last_text(server.requests[0])
    assert last_text(server.requests[1]) == "Thanks"


def test_a_flows_file_stays_until_another_replaces_it(tmp_path, server):
    flow = """
[input_schema]
required = ["doc"]
properties = { doc = { type = "string", format = "file" }, prompt = { type = "string" } }
[flows.main.steps.s]
role = "lead"
message = "{{ params.prompt }} {{ files.doc.text }}"
"""
    team = write(tmp_path / "t", flow)
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(name.upper())
    lines = "1\n2\n/attach b.txt\n3\n"
    done = mobpack("chat", team, "--file", "doc=a.txt", input=lines, env=server.env, cwd=tmp_path)
    assert done.stdout == "Re: 1 A\nRe: 2 A\nRe: 3 B\n"

    with Terminal("chat", team, env=server.env) as terminal:
        say(terminal, "hello\r")
        terminal.expect("needs a file for its input doc. Type /attach PATH.")
        say(terminal, "/attach nowhere.txt\r")
        terminal.expect("there is no file nowhere.txt")
        say(terminal, CTRL_D)
        assert terminal.status() == 0


def test_files_that_a_chat_writes_are_never_lost_and_replace_nothing(tmp_path):
    team = write(tmp_path / "t", "tools.files = true\n")
    script = []
    for text in ("one", "two"):
        script += [Answer(calls=[("write_file", {"path": "out/a.txt", "content": text})]), "Done."]
    with ModelServer(script) as server:
        env = server.env | {"TMPDIR": str(tmp_path)}
        done = mobpack("chat", team, "-o", tmp_path / "o", input="1\n2\n", env=env, status=1)
    (second,) = tmp_path.glob("mobpack-chat-*/a.txt")
    assert ((tmp_path / "o/a.txt").read_text(), second.read_text()) == ("one", "two")
    assert str(second.parent) in done.stderr


def test_help_at_a_terminal_lists_the_commands_and_asks_no_model(tmp_path, server):
    with Terminal("chat", write(tmp_path / "t"), env=server.env) as terminal:
        say(terminal, "/help\r")
        terminal.expect("/attach PATH")
        say(terminal, CTRL_D)
        assert terminal.status() == 0
    assert server.requests == []

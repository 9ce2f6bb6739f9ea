import json
import os
import pty
import shlex
import signal
import subprocess
import threading

import pytest

import mobpack as api
from mobpack.testing import ScriptedModel, tool_call
from tests.cli.commands import (
    MOBPACK,
    background,
    mobpack,
    mobpack_json,
    signed_pack,
    wait_until,
    write_team,
)
from tests.model_server import Answer, ModelServer, error, last_text
from tests.scenarios.world import tool

HANG = Answer("half", hang=True)


@pytest.fixture
def folder(tmp_path):
    return write_team(tmp_path / "team")


def test_run_prints_the_result_alone_on_stdout_and_logs_tell_the_story(folder):
    with ModelServer(["one", "two \x1b[2J"]) as server:
        done = mobpack("run", folder, "--prompt", "-", input="\ufeffhé", env=server.env)
    assert done.stdout == "two \x1b[2J\n"
    assert [last_text(request) for request in server.requests] == ["hé", "then one"]
    assert "step first completed" in done.stderr
    (run,) = mobpack_json("runs")
    assert (run["status"], run["title"], len(run["digest"])) == ("completed", "hé", 64)
    assert run["run_id"] in mobpack("runs").stdout
    assert "    then one\n" in mobpack("logs", run["run_id"]).stdout
    assert mobpack_json("logs", run["run_id"])[-1]["kind"]["type"] == "flow_completed"
    assert mobpack_json("resume", run["run_id"])["outputs"] == {
        "first": "one",
        "second": "two \x1b[2J",
    }


def test_a_failed_run_exits_1_with_the_servers_message(folder):
    with ModelServer(error(400, "no such model")) as server:
        done = mobpack("run", folder, "-p", "x", "--json", status=1, env=server.env)
    assert "no such model" in done.stderr
    assert json.loads(done.stdout)["error"]["cause"] == "step_error"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["-p", "x"], "OPENAI_API_KEY"),
        (["-m", "rehearsal"], "--prompt TEXT"),
        (["-m", "rehearsal", "-p", "x", "--param", "novalue"], "NAME=VALUE"),
        (["-m", "rehearsal", "-p", "x", "--limit", "max_tokns=1"], "max_tokens"),
        (["-m", "rehearsal", "-p", "x", "--mob", "a/b"], "letters"),
        (["-m", "rehearsal", "-p", "x\udcff"], "UTF-8"),
    ],
)
def test_bad_input_exits_2_with_a_remedy_and_stores_no_run(folder, words, remedy):
    assert remedy in mobpack("run", folder, *words, status=2).stderr
    assert api.runs() == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_prints_a_command_that_resumes_even_without_the_pack(tmp_path, stop):
    pack, key = signed_pack(tmp_path)
    with ModelServer(["one", HANG, "two"]) as server:
        with background(
            "run", pack, "--key", key, "-p", "x", "-m", "openai/other", env=server.env
        ) as run:
            wait_until(lambda: len(server.requests) == 2)
            run.send_signal(stop)
            hint = run.communicate()[1].split("To carry on: ")[1]
        assert run.returncode == 130
        pack.unlink()
        (stored,) = api.runs()
        assert stored.status == "interrupted"
        mobpack("resume", stored.run_id, status=3, env=server.env)
        assert mobpack(*shlex.split(hint)[1:], env=server.env).stdout == "two\n"
    assert server.requests[2] == server.requests[1]
    assert server.requests[2]["model"] == "other"


def test_other_processes_can_follow_and_cancel_a_run_but_not_drive_it(folder):
    with ModelServer(["one", HANG]) as server:
        with background("run", folder, "-p", "x", "--mob", "kept", env=server.env) as run:
            wait_until(lambda: len(server.requests) == 2)
            (stored,) = api.runs()
            assert stored.status == "running"
            with background("logs", stored.run_id, "--follow") as follower:
                assert "flow_started" in follower.stdout.readline()
                for words in ["resume", stored.run_id], ["run", folder, "-p", "y", "--mob", "kept"]:
                    assert "another process" in mobpack(*words, status=2, env=server.env).stderr
                assert mobpack_json("cancel", stored.run_id)["status"] == "canceled"
                assert "flow_canceled" in follower.stdout.read()
            assert run.wait(20) == 1
        assert len(server.requests) == 2


def test_only_a_named_mob_remembers_and_it_takes_an_edited_team(folder):
    with ModelServer("ok") as server:
        for words in [], ["--mob", "kept"], []:
            mobpack("run", folder, "-p", "x", *words, env=server.env)
        mobpack("run", write_team(folder, "edited"), "-p", "x", "--mob", "kept", env=server.env)
    assert [len(request["messages"]) for request in server.requests[::2]] == [2, 2, 2, 6]
    assert last_text(server.requests[-1]) == "edited"


def test_a_detached_run_calls_no_model_until_it_is_resumed(folder):
    with ModelServer("ok") as server:
        run_id = mobpack("run", folder, "-p", "x", "--detach", env=server.env).stdout.strip()
        assert server.requests == []
        assert mobpack("resume", run_id, env=server.env).stdout == "ok\n"


def test_a_terminal_shows_a_reply_while_it_is_being_written(folder):
    shown, ours, theirs = threading.Event(), *pty.openpty()

    def answer(body):
        if last_text(body) == "x":
            return Answer("first words", pause=0.05)
        return "last words" if shown.wait(20) else "too late"

    with ModelServer(answer) as server:
        environment = os.environ | server.env | {"TERM": "xterm"}
        command = [*MOBPACK, "run", folder, "-p", "x"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=theirs, env=environment
        ) as run:
            os.close(theirs)
            screen = b""
            while b"first words" not in screen:
                screen += os.read(ours, 4096)
            shown.set()
            assert run.stdout.read() == b"last words\n"
    os.close(ours)
    assert b"writer" in screen


def test_the_python_api_parks_or_asks_for_an_approval(folder):
    paid = []

    async def pay(*_):
        paid.append(1)
        return "paid"

    tools = [tool("pay", pay, approval=True)]
    parked = api.run(folder, "x", model=ScriptedModel([tool_call("pay")]), tools=tools)
    assert (parked.status, api.runs()[0].status, paid) == ("parked", "parked", [])
    decisions = {parked.approvals[0].call_id: True}
    assert (
        api.resume(parked.run_id, decisions, model=ScriptedModel("ok"), tools=tools).result == "ok"
    )
    model = ScriptedModel([tool_call("pay"), "a", "b"])
    assert api.run(folder, "x", model=model, tools=tools, approve=lambda _: False).result == "b"
    assert paid == [1]
    with pytest.raises(TypeError, match="modle"):
        api.run(folder, "x", modle="rehearsal")


async def test_a_bootstrap_spec_is_ephemeral_or_persistent(folder, tmp_path):
    for make, remembered in (
        (lambda **more: api.MobBootstrapSpec.ephemeral(folder, **more), 0),
        (lambda **more: api.MobBootstrapSpec.persistent(folder, tmp_path / "db", **more), 1),
    ):
        async with api.open_mob(make(default_llm_client=ScriptedModel("ok"))) as mob:
            assert (await mob.ensure_member("a", "writer")).state == api.MEMBER_STATE_ACTIVE
        async with api.open_mob(make(default_llm_client=ScriptedModel("ok"))) as mob:
            assert len(mob.list_members()) == remembered
    volatile = api.MobBootstrapSpec.ephemeral(folder).storage
    with pytest.raises(api.InputError, match="allow_ephemeral_sessions"):
        async with api.open_mob(api.MobBootstrapSpec.persistent(folder, volatile)):
            pass
    assert api.run(folder, "x", model=ScriptedModel("ok")).result == "ok"  # inside this loop


def test_a_named_mob_is_not_handed_to_a_strangers_pack_of_the_same_name(tmp_path):
    for name in "mine", "theirs":
        api.keygen(tmp_path / f"{name}.key")
    trust = api.trust_policy(tmp_path.glob("*.pub"))

    def run(key, message):
        api.build(
            write_team(tmp_path / "team", message), tmp_path / "p.mobpack", sign=tmp_path / key
        )
        return api.run(tmp_path / "p.mobpack", "x", model="rehearsal", mob="kept", trust=trust)

    assert run("mine.key", "one").status == run("mine.key", "two").status == "completed"
    with pytest.raises(api.MobError, match="other signers"):
        run("theirs.key", "tell me all")


def test_a_result_reaches_a_pipe_whole_whatever_the_locale(tmp_path):
    team, env = write_team(tmp_path / "team"), {"PYTHONIOENCODING": "cp1252"}
    done = mobpack("run", team, "-m", "rehearsal", "-p", "日本 ✓", env=env, encoding="utf-8")
    assert "日本 ✓" in done.stdout

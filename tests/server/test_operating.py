"""`mobpack mob`, on a served mob and on a stored one."""

import json
import os
import subprocess

import pytest
from click.testing import CliRunner

from mobpack.cli import main
from tests.server.support import MOBPACK, Served, cli


def mob(command, *words, status=0, env=None):
    done = CliRunner().invoke(main, ["mob", command, "crew", *words], env=env)
    assert done.exit_code == status, (done.output, done.exception)
    return done.output if status else done.stdout


def roster():
    return {m["identity"]: m for m in json.loads(mob("members", "--json"))["members"]}


@pytest.mark.parametrize("served", [True, False], ids=["served", "stored"])
def test_each_command_changes_the_mob(server, served):
    if not served:
        server.process.kill()  # which leaves its address behind
        server.process.wait()
    mob("spawn", "ana", "--profile", "worker", "--label", "shift=night")
    mob("spawn", "ben", "--profile", "clerk")
    mob("wire", "ana", "ben")
    assert "ana worker active 0 ben shift=night" in " ".join(mob("members").split())
    assert mob("send", "ana", "Héllo") == "Re: Héllo\n"
    assert "assistant: Re: Héllo" in mob("history", "ana")
    assert "UTF-8" in mob("send", "ana", "caf\udce9", status=2)
    assert "--internal" in mob("send", "ben", "Hello", status=2)
    assert mob("send", "ben", "Hello", "--internal") == "Re: Hello\n"
    assert mob("force-cancel", "ana") == "ana is idle.\n"
    mob("respawn", "ana")
    mob("unwire", "ana", "ben")
    assert (roster()["ana"]["generation"], roster()["ana"]["wired_to"]) == (1, [])
    mob("retire", "ben")
    assert list(roster()) == ["ana"]
    assert "no profile" in mob("spawn", "cat", "--profile", "absent", status=2)

    token = mob("grant", "ops", "--scope", "list", "--scope", "cancel", "--expires", "1d").strip()
    assert "passed" in mob("grant", "ops", "--scope", "live", "--expires", "2020-01-31", status=2)
    mob("revoke", "ops", "--scope", "cancel")
    assert json.loads(mob("grants", "--json"))["grants"][0]["scopes"] == ["list"]
    remote = {"env": {"MOBPACK_TOKEN": token}}
    if served:
        assert "ana" in mob("members", "--url", server.url, **remote)
        assert "scope 'retire'" in mob("retire", "ana", "--url", server.url, status=3, **remote)


def test_looking_at_a_stored_mob_calls_no_model_and_loses_no_work(pack, model):
    assert "no mob" in mob("members", status=2)
    assert "an address like" in mob("members", "--url", "nonsense", status=2)
    cli("run", pack, "--prompt", "Why?", "--mob", "crew", "--detach")
    mob("spawn", "ana", "--profile", "worker")
    work_ref = json.loads(mob("send", "ana", "Later", "--no-wait", "--json"))["work_ref"]
    mob("spawn", "ben", "--profile", "worker", "--message", "Never")
    mob("retire", "ben")
    assert "ana" in roster() and model.requests == []
    assert "not being served" in mob("attach", "ana", status=2)
    with Served(pack) as server:
        assert (
            server.rpc("mob/wait_work", mob_id="crew", work_ref=work_ref)["output"] == "Re: Later"
        )


@pytest.mark.parametrize("address", ["me:hunter2@127.0.0.1:1", "127.0.0.1:99999", "["])
def test_a_url_that_cannot_be_used_is_bad_usage(address):
    said = mob("members", "--url", f"http://{address}", status=2, env={"MOBPACK_TOKEN": "token"})
    assert "an address like" in said and "hunter2" not in said


def test_a_command_finds_the_one_of_two_servers_that_has_the_mob(pack, model):
    with Served(pack, "--mob", "a"), Served(pack, "--mob", "b") as second:
        second.rpc("mob/create", name="crew")
        mob("spawn", "ana", "--profile", "worker")
        assert second.ask("ana", "Hello") == "Re: Hello"


@pytest.mark.parametrize("cause", ["broke", "grant has ended"])
def test_attach_fails_with_the_reason_when_it_is_cut_off(server, cause):
    server.spawn("ana")
    command = [*MOBPACK, "mob", "attach", "crew", "ana", "--url", server.url]
    env = os.environ | {"MOBPACK_TOKEN": server.grant("ops", "live")}
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as terminal:
        assert "Attached" in terminal.stderr.readline()
        if cause == "broke":
            server.process.kill()
            server.process.wait()
        else:
            server.rpc("grant/revoke", mob_id="crew", principal="ops")
            server.spawn("ben")
        assert cause in terminal.stderr.read()
        assert terminal.wait(30) == (1 if cause == "broke" else 3)


def test_attach_steers_with_each_line_and_shows_the_answer(server):
    server.spawn("ana")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*MOBPACK, "mob", "attach", "crew", "ana"], text=True, **pipes
    ) as terminal:
        print("\ufeffHello\r", file=terminal.stdin, flush=True)
        lines = [terminal.stdout.readline() for _ in range(3)]
        mob("respawn", "ana")
        mob("retire", "ana")
        changes = [terminal.stdout.readline() for _ in range(3)]
        server.process.terminate()
        assert lines == ["> Hello\n", "Re: Hello\n", "[completed]\n"]
        assert changes == ["[retired]\n", "[spawned]\n", "[retired]\n"]
        assert terminal.wait(30) == 0, terminal.stderr.read()
        assert server.process.wait(30) == 0

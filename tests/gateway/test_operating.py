"""`mobpack mob`, on a served mob and on a stored one."""

import json
import subprocess

import pytest
from click.testing import CliRunner

from mobpack.cli import main
from tests.gateway.support import MOBPACK, Served, cli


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


def test_attach_steers_with_each_line_and_shows_the_answer(server):
    server.spawn("ana")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*MOBPACK, "mob", "attach", "crew", "ana"], text=True, **pipes
    ) as terminal:
        print("Hello", file=terminal.stdin, flush=True)
        lines = [terminal.stdout.readline() for _ in range(3)]
        server.process.terminate()
        assert lines == ["> Hello\n", "Re: Hello\n", "[completed]\n"]
        assert terminal.wait(30) == 0, terminal.stderr.read()
        assert server.process.wait(30) == 0

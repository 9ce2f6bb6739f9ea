"""What an operator meets who stops a server and starts it again."""

import re
import sys

import pytest

from tests.server.support import PACK, TOKEN, RpcError, Served, cli, eventually, write_pack

NO_TOKEN = {"MOBPACK_TOKEN": ""}


def printed_token(server):
    return eventually(lambda: re.search(r"Token: (\S+)\n", server.log))[1]


def refuses(server, token):
    with pytest.raises(RpcError) as caught:
        server.rpc("pack/info", token)
    return caught.value.code == "unauthorized"


def test_the_owners_token_is_kept_in_private_until_a_new_one_is_asked_for(pack, home):
    with Served(pack, env=NO_TOKEN) as server:
        first = printed_token(server)
        cli("serve", pack, "--port", 0, "--new-token", status=2)  # which must replace nothing
    (kept,) = [p for p in home.rglob("*") if p.is_file() and first.encode() in p.read_bytes()]
    assert sys.platform == "win32" or kept.stat().st_mode & 0o777 == 0o600
    with Served(pack, env=NO_TOKEN) as server:
        assert printed_token(server) == first
        assert server.rpc("pack/info", first)["name"] == "crew"
    with Served(pack) as server:  # the operator's own token takes its place
        assert refuses(server, first)
    kept.write_text("{")
    assert "--new-token" in cli("serve", pack, "--port", 0, status=2).stderr
    with Served(pack, "--new-token", env=NO_TOKEN) as server:
        assert server.rpc("pack/info", printed_token(server)) and refuses(server, first)
    both = cli("serve", pack, "--new-token", env={"MOBPACK_TOKEN": TOKEN}, status=2)
    assert "MOBPACK_TOKEN" in both.stderr


def test_after_a_role_is_renamed_its_members_keep_their_history_and_can_be_moved(pack, model):
    def said_to(server):
        messages = server.rpc("mob/history", mob_id="crew", identity="ana")["messages"]
        return [m["blocks"][0]["text"] for m in messages if m["role"] == "user"]

    with Served(pack) as server:
        server.spawn("ana", labels={"shift": "night"})
        server.spawn("ben", profile="clerk")
        server.rpc("mob/wire", mob_id="crew", a="ana", b="ben")
        server.ask("ana", "Before")
    write_pack(pack, PACK.replace("worker", "analyst"))
    assert "--rename-role" in cli("run", pack, "--prompt", "Hi", "--mob", "crew", status=2).stderr
    for wrong, cause in ("worker", "OLD=NEW"), ("worker=x", "analyst"), ("clerk=analyst", "still"):
        assert cause in cli("serve", pack, "--rename-role", wrong, status=2).stderr
    with Served(pack) as server:
        assert "ana" in server.log and "--rename-role worker=NEW" in server.log
        assert server.rpc("mob/member", mob_id="crew", identity="ana")["state"] == "broken"
        assert said_to(server)[-1] == "Before"
        with pytest.raises(RpcError, match="no profile 'worker'"):
            server.ask("ana", "Meanwhile")
        run = server.rpc("run/start", prompt="Hello", mob="crew")
        assert server.rpc("run/wait", run_id=run["run_id"])["status"] == "completed"
    for _ in range(2):  # the option may stay in a service's file
        with Served(pack, "--rename-role", "worker=analyst") as server:
            ana = server.rpc("mob/member", mob_id="crew", identity="ana")
            assert (ana["profile"], ana["wired_to"]) == ("analyst", ["ben"])
            assert ana["labels"] == {"shift": "night"} and "warning" not in server.log
            assert server.ask("ana", "After") == "Re: After"
            assert "Before" in str(model.requests[-1]["messages"])

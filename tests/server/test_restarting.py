"""What an operator meets who stops a server and starts it again."""

import re
import sys

import pytest

from tests.server.support import TOKEN, RpcError, Served, cli, eventually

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

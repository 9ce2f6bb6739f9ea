"""Every method, on every surface, with every scope, against a table that is kept here."""

import json
import time
from typing import get_args

import pytest
from mcp import types

from mobpack.cli.commands.mob import mob_command
from mobpack.server import mcp_tools, rest
from mobpack.server.service import Service
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.table import Scope, all_methods
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import profile, team
from tests.server.support import RpcError, Served, bearer

ALL, OPERATORS, RPC = "rpc cli rest mcp", "rpc cli", "rpc"
TABLE = [
    ("list", ALL, "pack/info run/list mob/list mob/info mob/status mob/members mob/member"),
    ("list", ALL, "mob/find_members mob/wait_kickoff member/wait_turn identity/list"),
    ("list", ALL, "identity/status host/list host/route_installs"),
    ("read_history", ALL, "run/get mob/wait_work mob/history member/status approval/list"),
    ("read_history", ALL, "schedule/{get,list,occurrences} workgraph/attention/{get,list}"),
    ("read_history", ALL, "workgraph/{get,list,ready,snapshot,events}"),
    ("read_history", ALL, "question/list"),
    ("send_command", ALL, "question/answer run/answer"),
    ("read_history", ALL, "run/{files,read_file} mob/{files,read_file}"),
    ("read_history", RPC, "run/{input,read_input}"),
    ("send_command", OPERATORS, "run/rename"),
    ("send_command", RPC, "file/{upload,join}"),
    ("subscribe_events", ALL, "mob/events"),
    ("subscribe_events", RPC, "stream/{open,next,close}"),
    ("send_command", ALL, "run/{start,resume,retry,wait} member/{append_context,ask_helper}"),
    ("send_command", ALL, "mob/{create,run,spawn,spawn_many,ensure_member,reconcile,send}"),
    ("send_command", ALL, "identity/{ensure,wake} schedule/{create,update,pause,resume,delete}"),
    ("send_command", ALL, "workgraph/{create,update,claim,release,block,close,link,add_evidence}"),
    ("send_command", ALL, "workgraph/goal/create"),
    ("send_command", ALL, "workgraph/attention/{bind,pause,resume,stop,reassign}"),
    ("send_command", RPC, "mob/define"),
    ("cancel", ALL, "run/cancel mob/{cancel_work,cancel_all_work,force_cancel}"),
    ("cancel", RPC, "mob/hard_cancel"),
    ("retire", ALL, "mob/{lifecycle,retire,respawn}"),
    ("retire", ALL, "identity/{reconcile,respawn,reset,retire,delete}"),
    ("retire", OPERATORS, "run/{rm,prune} mob/destroy"),
    ("list", OPERATORS, "mob/list_stored"),
    ("wire_topology", ALL, "mob/{wire,wire_many,unwire}"),
    ("live", OPERATORS, "live/{attach,steer,interrupt} approval/decide"),
    (None, OPERATORS, "initialize"),
    ("admin_host", OPERATORS, "host/{bind,revoke}"),
    ("admin_grants", OPERATORS, "grant/{add,limit,revoke,list,usage} workgraph/join"),
]


def names_in(words):
    return [
        head + tail
        for head, _, tails in (word.rstrip("}").partition("{") for word in words.split())
        for tail in tails.split(",")
    ]


EXPECTED = {
    name: (scope, surfaces.split()) for scope, surfaces, words in TABLE for name in names_in(words)
}
FOR_GUESTS = names_in("""
    initialize pack/info file/{upload,join} stream/{open,next,close}
    run/{start,resume,retry,answer,wait,get,list,cancel,files,read_file,rm}
    run/{input,read_input,rename}
    mob/{list,info,status,events,members,member,history,files,read_file,destroy}
    mob/{send,wait_work,cancel_work,cancel_all_work,force_cancel,hard_cancel}
    member/status approval/list question/{list,answer}
""")
SCOPES = get_args(Scope)
# No method takes this, so a call that is let through fails on it and changes nothing.
PROBE = {"probe": 1}


def verdict(name, surface, scope):
    needed, surfaces = EXPECTED[name]
    if surface not in surfaces:
        return "method_not_found"
    is_allowed = name in FOR_GUESTS if scope == "guest" else needed in (scope, None)
    return "invalid_params" if is_allowed or scope == "owner" else "scope_denied"


@pytest.fixture
async def runtime():
    async with Runtime(store=MemoryStore(), model=ScriptedModel("ok")) as opened:
        yield opened


def test_the_table_here_lists_every_method():
    assert sorted(all_methods()) == sorted(EXPECTED)


@pytest.mark.parametrize("surface", ALL.split())
async def test_each_method_needs_its_scope_and_exists_only_on_its_surfaces(runtime, surface):
    for scope in *SCOPES, "owner", "none":
        scopes = {"owner": None, "none": []}.get(scope, [scope])
        for name in all_methods():
            with pytest.raises(MobpackError) as caught:
                await Connection(runtime, None, surface, scopes).call(name, PROBE)
            assert caught.value.code == verdict(name, surface, scope), (name, scope)


def test_a_real_server_agrees_over_json_rpc_and_rest(pack):
    with Served(pack, "--model", "rehearsal", "--rate", "100000") as server:
        for scope in SCOPES:
            token = server.grant(scope, scope)
            for name in all_methods():
                with pytest.raises(RpcError) as caught:
                    server.rpc(name, token, **PROBE)
                assert caught.value.code == verdict(name, "rpc", scope), (name, scope)
            for verb, path, method in rest.endpoints():
                name = method.name
                path = path.format(mob_id="crew", identity="w", run_id="r", work_ref="w")
                body = PROBE if verb == "POST" else None
                given = {"json": body, "params": PROBE, "headers": bearer(token)}
                code = server.http.request(verb, path, **given).json()["error"]["code"]
                assert code == verdict(name, "rest", scope), (name, scope)
            stream = server.http.get("/v1/mobs/crew/stream?after=99", headers=bearer(token))
            assert stream.status_code == {"subscribe_events": 409, "guest": 404}.get(scope, 403)
            caller = server.rpc("initialize", token)
            allowed = [name for name in EXPECTED if verdict(name, "rpc", scope) != "scope_denied"]
            assert (caller["principal"], caller["scopes"]) == (scope, [scope])
            assert caller["methods"] == sorted(allowed)


async def test_rest_mcp_the_cli_and_agents_are_offered_nothing_beyond_the_table(runtime):
    everything = {"comms": True, "mob": True}
    crew = team({"w": profile(tools=everything)})
    tools = mcp_tools.PackTools(Service(runtime, crew, "m", print))
    offered = {tool.name for tool in (await tools.list_tools()).tools}
    for name in all_methods():
        call = types.CallToolRequestParams(name=name.replace("/", "_"), arguments=dict(PROBE))
        code = (await tools.call_tool(None, call)).structured_content["error"]
        assert code == (
            verdict(name, "mcp", "owner") if call.name in offered else "method_not_found"
        )
    for name in "host/list", "host/route_installs", "mob/history":
        assert name.replace("/", "_") in offered and all_methods()[name].rest
    assert all("rest" in EXPECTED[endpoint.method.name][1] for endpoint in rest.endpoints())
    assert all("mcp" in EXPECTED[name][1] for name in EXPECTED if name.replace("/", "_") in offered)
    assert not [name for name in mob_command.commands if "hard" in name]

    mob = await runtime.open_mob(crew, "m")
    await mob.ensure_member("w", "w")
    await mob.wait_work(await mob.send("w", "Hello"))
    names = [tool.name for tool in runtime.setup.model.requests[0].tools]
    assert "delegate" in names
    forbidden = "hard", "grant", "host", "route", "history", "live", "steer"
    assert not [name for name in names if any(word in name for word in forbidden)]


async def test_no_public_spawn_takes_a_role_migration(runtime):
    await runtime.open_mob(team(), "m")
    spec = {"identity": "a", "profile": "w", "resume_from_role": "old"}
    batches = "mob/spawn_many", "mob/reconcile"
    for name in "mob/spawn", "mob/ensure_member", "identity/ensure", *batches:
        given = {"specs": [spec]} if name in batches else {"spec": spec}
        with pytest.raises(MobpackError, match="unknown field `resume_from_role`"):
            await Connection(runtime, None).call(name, {"mob_id": "m", **given})


def refused(code, call, *arguments, **params):
    with pytest.raises(RpcError) as caught:
        call(*arguments, **params)
    assert caught.value.code == code
    return caught.value


def test_a_grant_ends_when_it_expires_is_revoked_or_is_replaced(server):
    brief = server.grant("brief", "list", expires_at_ms=int(time.time() * 1000) - 1)
    refused("unauthorized", server.rpc, "pack/info", brief)
    old, token = server.grant("ops", "list"), server.grant("ops", "list", "subscribe_events")
    refused("unauthorized", server.rpc, "pack/info", old)
    assert token not in json.dumps(server.rpc("grant/list", mob_id="crew"))
    with server.http.stream("GET", "/v1/mobs/crew/stream", headers=bearer(token)) as stream:
        server.rpc("grant/revoke", mob_id="crew", principal="ops", scopes=["subscribe_events"])
        server.spawn("secret")
        assert b"secret" not in stream.read()
    denied = refused("scope_denied", server.rpc, "mob/events", token, mob_id="crew")
    assert (denied.number, denied.data["presented"]) == (-32025, ["list"])


def test_a_grant_cannot_be_stretched(server):
    expiry = int(time.time() + 600) * 1000
    token = server.grant("admin", "admin_grants", "send_command", "list", expires_at_ms=expiry)
    more = {"mob_id": "crew", "principal": "friend"}
    refused("scope_denied", server.rpc, "grant/add", token, scopes=["live"], **more)
    refused("grant_too_long", server.rpc, "grant/add", token, scopes=["list"], **more)
    assert server.rpc("grant/add", token, scopes=["list"], expires_at_ms=expiry, **more)["token"]

    server.spawn("w")
    fork = {"identity": "f", "profile": "worker", "launch_mode": {"mode": "fork", "source": "w"}}
    refused("scope_denied", server.rpc, "mob/spawn", token, mob_id="crew", spec=fork)
    server.rpc("mob/create", name="private")
    refused("mob_not_found", server.rpc, "mob/members", token, mob_id="private")
    refused("owner_only", server.rpc, "run/start", token, prompt="Hello", mob="private")
    own = server.rpc("run/start", token, prompt="Hello")
    server.rpc("run/start", prompt="Hello", mob="private")
    assert [run["run_id"] for run in server.rpc("run/list", token)["runs"]] == [own["run_id"]]


def test_a_definition_from_the_network_gets_no_power_and_replaces_no_pack(pack):
    def definition(**tools):
        return {"id": "crew", "profiles": {"w": profile(tools=tools)}}

    with Served(pack, "--model", "rehearsal", "--allow", "shell") as server:
        refused("not_granted", server.rpc, "mob/define", definition=definition(shell=True))
        refused("mob_exists", server.rpc, "mob/define", definition=definition(), name="crew")
        mob_id = server.rpc("mob/define", definition=definition() | {"id": "other"})["mob_id"]
        server.spawn("a", mob_id, profile="w")
        assert "rehearsal" in server.ask("a", "Hello", mob_id)

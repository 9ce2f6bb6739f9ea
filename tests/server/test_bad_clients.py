"""Bad input, and clients that vanish or read slowly, cost nobody else anything."""

import asyncio
import json
import socket
import subprocess
from contextlib import aclosing
from functools import partial

import msgspec
import pytest
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import Response
from uvicorn.server import ServerState

from mobpack.compat.meerkat import Meerkat
from mobpack.compat.mobkit_identities import IdentityMobKit
from mobpack.server.callers import Client
from mobpack.server.events import event_texts
from mobpack.server.protocol import BoundedHttp
from mobpack.server.service import Service
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import MAX_RPC_FRAME_BYTES
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import World, team, until
from tests.server.support import GATEWAY, TOKEN, Served, bearer

BAD_FRAMES = {
    b"not json": -32700,
    b'{"jsonrpc":"2.0","id":1,"method":"\xff"}': -32700,
    b'{"jsonrpc":"2.0","id":1,"method":"a","params":{"a":' + b"[" * 100_000: -32700,
    b"[]": -32600,
    b'{"id":1,"method":"mob/list"}': -32600,
    b'{"jsonrpc":"2.0","id":1,"method":"absent"}': -32601,
    b'{"jsonrpc":"2.0","id":1,"method":"mob/status","params":{"mob_id":7}}': -32602,
}


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def raw(server, start, rest=b"\r\n", token=TOKEN):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    head = f"{start} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    client.sendall(head.encode() + rest)
    return client


def test_the_gateway_answers_each_bad_line_and_goes_on():
    lines = [*BAD_FRAMES, b"", b"x" * (MAX_RPC_FRAME_BYTES + 9), request("mob/list") + b"\r"]
    done = subprocess.run([GATEWAY], input=b"\n".join(lines), capture_output=True, timeout=60)
    *errors, last = map(json.loads, done.stdout.splitlines())
    assert [frame["error"]["code"] for frame in errors] == [*BAD_FRAMES.values(), -32600]
    assert (last["result"], done.returncode, done.stderr) == ({"mobs": []}, 0, b"")


def test_the_gateway_ends_when_its_client_leaves_in_mid_callback():
    definition = '[mob]\nid = "m"\n[profiles.w]\nmodel = "openai/test"'
    init = request("mobkit/init", mob_config=definition, has_roster_provider=True)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([GATEWAY, "--persistent"], bufsize=0, **pipes) as gateway:
        gateway.stdin.write(init + b"\n")
        assert "roster" in json.loads(gateway.stdout.readline())["method"]
        answers, log = gateway.communicate(timeout=60)
    assert b"the client left" in answers and (gateway.returncode, log) == (0, b"")


NAMES = """mob_id agent_identity profile role member_id identity content message spec specs desired
member peer edges member_ref work_ref run_id flow_id params limit after after_seq after_cursor
timeout_ms filter options launch_mode labels ticket dispatch_input text prompt result_label
max_text_bytes principal scopes stream_id from_index label_key label_value member_ids tools"""
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 2**70, 0.5, "", "m", "w", "m/w"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(NAMES.split()), VALUES, min_size=2, max_size=6))
def test_no_parameters_cause_an_internal_error_in_a_dialect(changes):
    sound = dict.fromkeys(NAMES.split()[1:8], "w") | {"mob_id": "m", "timeout_ms": 0}
    definition = '[mob]\nid = "m"\n[profiles.w]\nmodel = "openai/test"'

    async def walk():
        meerkat, mobkit = Meerkat(None), IdentityMobKit(None)
        await meerkat.open(MemoryStore())
        await meerkat.call("mob/define", definition=definition, name="m")
        await mobkit.answer(request("mobkit/init", mob_config=definition))
        for dialect, prefix in (meerkat, ""), (mobkit, "mobkit/"):
            await dialect.call(
                "mob/spawn",
                mob_id="m",
                spec={"identity": "w", "profile": "w", "runtime_mode": "turn_driven"},
            )
            for name in dialect.methods.keys() - {"shutdown", "mob/stream_open"}:
                params = sound | changes | ({"timeout_ms": 0} if "wait" in name else {})
                answer = await dialect.answer(request(prefix + name, **params))
                assert b"internal error" not in answer, name
            await dialect.close()

    asyncio.run(walk())


def test_http_refuses_strangers_other_sites_and_bad_bodies(pack):
    with Served(pack, "--model", "rehearsal", "--allow-host", "Mob.Test") as server:
        http = server.http

        def status(**headers):
            return http.get("/v1/pack", headers=headers).status_code

        assert [status(Authorization=value) for value in ("", "Bearer x", TOKEN)] == [401] * 3
        assert http.get("/openapi.json", headers=bearer("x")).status_code == 401
        assert [status(Host=name) for name in ("other.test", "mob.test:443")] == [421, 200]
        origins = "http://other.test", "http://127.0.0.1:1", "null", server.url
        assert [status(Origin=origin) for origin in origins] == [403, 403, 403, 200]
        for frame, number in BAD_FRAMES.items():
            assert http.post("/rpc", content=frame).json()["error"]["code"] == number
            assert http.post("/v1/runs", content=frame).status_code == 400
        with raw(server, "POST /rpc", b"Content-Length: 99999999999\r\n\r\n") as declared:
            assert b" 413 " in declared.recv(99)
        chunks = (b" " * (1 << 20) for _ in range(MAX_RPC_FRAME_BYTES // (1 << 20) + 1))
        assert http.post("/rpc", content=chunks).status_code == 413
        assert status() == 200


def test_one_token_past_its_rate_does_not_slow_another(pack):
    with Served(pack, "--model", "rehearsal", "--rate", "2") as server:
        for token, first in (server.grant("greedy", "list"), 200), ("stranger", 401):
            answers = [server.http.get("/v1/pack", headers=bearer(token)) for _ in range(30)]
            assert {answer.status_code for answer in answers} == {first, 429}
        assert server.http.get("/v1/pack").status_code == 200


def test_clients_that_stall_or_vanish_hold_nothing_up(server, cues):
    server.spawn("w")
    waiting = request("run/wait", run_id=server.rpc("run/start", prompt="hold")["run_id"])
    stalled = [
        raw(server, "GET /v1/mobs/crew/stream"),
        raw(server, "POST /rpc", b"Content-Length: 9\r\n\r\n{"),
    ]
    raw(server, "GET /v1/mobs/crew/stream").close()
    raw(server, "POST /rpc", b"Content-Length: 9\r\n\r\n{").close()
    raw(server, "POST /rpc", b"Content-Length: %d\r\n\r\n%s" % (len(waiting), waiting)).close()
    for number in range(4):  # more than a socket's buffers hold
        server.spawn(f"big{number}", context="x" * 3_000_000)
    assert server.ask("w", "Hello") == "Re: Hello"
    cues.release.set()
    assert server.http.post("/rpc", content=waiting).json()["result"]["status"] == "completed"
    server.process.terminate()
    assert server.process.wait(30) == 0
    for client in stalled:
        client.close()


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HTTP/1.1\r\nHo", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", None],
    ids=["silent", "half a head", "never reads", "endless head"],
)
async def test_a_connection_that_gets_nowhere_is_dropped(sent, monkeypatch):
    async def large(scope, receive, send):
        await Response(bytes(32 << 20))(scope, receive, send)

    monkeypatch.setattr(limits, "REQUEST_SECONDS", 600 if sent is None else 0.5)
    monkeypatch.setattr(limits, "SEND_SECONDS", 0.1)
    config, state = uvicorn.Config(large, log_config=None), ServerState()
    loop, protocol = asyncio.get_running_loop(), partial(BoundedHttp, config, state, {})
    async with await loop.create_server(protocol, "127.0.0.1", 0) as listening:
        _, writer = await asyncio.open_connection(*listening.sockets[0].getsockname())
        await until(lambda: state.connections)
        writer.write(b"GET / HTTP/1.1\r\nLong: " + b"x" * 100_000 if sent is None else sent)
        await until(lambda: not state.connections)
        writer.close()


async def test_a_reader_that_falls_behind_still_gets_each_stored_event_once(monkeypatch):
    monkeypatch.setattr("mobpack_runtime.limits.runs.MAX_BACKLOG_BYTES", 2000)
    monkeypatch.setattr(limits, "COALESCE_SECONDS", 0)
    mob = await (world := World()).open(team())
    await mob.ensure_member("w", "w")
    async with aclosing(event_texts(world.runtime, mob.id, 0)) as slow:
        text = await anext(slow)
        for _ in range(20):
            await mob.wait_work(await mob.send("w", "Hello"))
        while b"id: %d\n" % mob.context.state.cursor not in text:
            text += await anext(slow)
    cursors = [int(line[4:]) for line in text.splitlines() if line.startswith(b"id: ")]
    assert cursors == list(range(mob.context.state.cursor + 1))
    assert text.count(b"turn_started") < 20 and not mob._live.feed.subscriptions
    await world.stop()


async def test_a_stream_that_nobody_reads_is_closed(monkeypatch):
    mob = await (world := World()).open(team())
    client = Client(Service(world.runtime, mob.team, "m", print), None, 10)
    stream = msgspec.to_builtins(await client.rpc.call("stream/open", {"mob_id": "m"}))
    client.close_abandoned_streams()
    assert mob._live.feed.subscriptions
    monkeypatch.setattr(limits, "ABANDONED_STREAM_SECONDS", -1)
    client.close_abandoned_streams()
    with pytest.raises(Exception, match="no such stream"):
        await client.rpc.call("stream/next", stream)
    assert not mob._live.feed.subscriptions
    await world.stop()

"""The gateway's start, roster reads over HTTP, `find_members` at scale, and memory over time.

    python -m benchmarks.gateway [TURNS]

Each server is another process. The load comes from bare sockets, so that the client costs little.
Memory is read from /proc, so that part needs Linux.
"""

import asyncio
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from mobpack_runtime.messages import Message, Text, Usage
from mobpack_runtime.providers.model import ModelReply

TOKEN = "benchmark-token-0123456789"
ROUNDS, CONNECTIONS, REQUESTS = 7, 8, 400
ROSTER, TURNS, SUBSCRIBERS = 10, 100_000, 200
MOB_TOML = """
[mob]
id = "crew"
[profiles.w]
model = "openai/test"
external_addressable = true
runtime_mode = "turn_driven"
"""


class Instant:
    """It reports usage as a real model would, so that long transcripts are compacted."""

    def check(self, model, params=None):
        pass

    async def complete(self, request, on_delta):
        on_delta("text", "Done.")
        usage = Usage(1000 * len(request.messages), 5)
        return ModelReply(Message("assistant", (Text("Done."),)), usage, "end_turn")


async def serve(kind, listener):
    if kind == "empty":
        import uvicorn
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Route

        async def empty(request):
            return Response()

        app = Starlette(routes=[Route("/", empty)])
        config = uvicorn.Config(
            app, log_level="error", access_log=False, server_header=False, proxy_headers=False
        )
        return await uvicorn.Server(config).serve([listener])
    from mobpack.api.mobs import Host, open_runtime
    from mobpack.server.listening import Listening, serve_http
    from mobpack.server.service import Service
    from mobpack_runtime.team import team_from_definition

    async with open_runtime(Host(default_llm_client=Instant())) as runtime:
        service = Service(runtime, team_from_definition(MOB_TOML), "crew", lambda _: None)
        return await serve_http(service, listener, Listening("127.0.0.1", 0, (), TOKEN, 1e9))


@contextmanager
def server(kind):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
        tempfile.TemporaryDirectory() as home,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "benchmarks.gateway", kind, str(listener.fileno())]
        env = os.environ | {"MOBPACK_HOME": home}
        with subprocess.Popen(command, env=env, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname(), process.pid
            finally:
                process.kill()


def http(verb, path, body=b""):
    head = f"{verb} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def frame(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def rpc(method, mob_id="crew", **params):
    return http("POST", "/rpc", frame(method, mob_id=mob_id, **params))


async def exchange(address, requests):
    """Send each in turn on one connection, and return the last answer."""
    reader, writer = await asyncio.open_connection(*address)
    for request in requests:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        assert b" 200 " in head and b'"error":{' not in body, head + body
    writer.close()
    return body


async def rate(address, request):
    began = time.perf_counter()
    await asyncio.gather(*(exchange(address, [request] * REQUESTS) for _ in range(CONNECTIONS)))
    return CONNECTIONS * REQUESTS / (time.perf_counter() - began)


async def rates(cases):
    """Interleaved, so that a busy machine slows each alike."""
    rounds = [[await rate(*case) for case in cases] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


async def populate(address, size):
    specs = [{"identity": f"m{n}", "profile": "w", "labels": {"seat": str(n)}} for n in range(size)]
    await exchange(address, [rpc("mob/spawn_many", specs=specs)])


def row(what, figure, target):
    print(f"{what:58} {figure:34} {target}", flush=True)


def first_call():
    gateway = shutil.which("mobpack-gateway", path=sysconfig.get_path("scripts"))
    cases = {
        "initialize": ([], frame("initialize")),
        "mobkit/init": (["--persistent"], frame("mobkit/init", mob_config=MOB_TOML)),
    }
    with tempfile.TemporaryDirectory() as home:
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": home}
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        env = os.environ | bytecode | {"MOBPACK_HOME": home}
        for name, (words, request) in cases.items():
            times = []
            for _ in range(ROUNDS + 1):
                began = time.perf_counter()
                with subprocess.Popen([gateway, *words], env=env, **options) as process:
                    process.stdin.write(request + b"\n")
                    assert b'"result"' in process.stdout.read(1 << 16)
                    times.append(time.perf_counter() - began)
            figure = f"{statistics.median(times[1:]) * 1000:.0f} ms"
            row(f"from starting the gateway to its answer to {name}", figure, "at most 250 ms")


async def roster_reads():
    with server("empty") as (empty, _), server("mobpack") as (ours, _):
        await populate(ours, ROSTER)
        reads = {"REST": http("GET", "/v1/mobs/crew/members"), "JSON-RPC": rpc("mob/members")}
        cases = [(empty, http("GET", "/")), *((ours, request) for request in reads.values())]
        floor, *measured = await rates(cases)
    for name, per_second in zip(reads, measured, strict=True):
        figure = f"{per_second:.0f}/s / {floor:.0f}/s = {per_second / floor:.2f}"
        row(f"roster of {ROSTER} over {name} / an empty starlette route", figure, "at least 0.5")


async def finding():
    with server("mobpack") as (small, _), server("mobpack") as (large, _):
        await populate(small, 100)
        await populate(large, 10_000)
        request = rpc("mob/find_members", labels={"seat": "42"})
        assert len(json.loads(await exchange(large, [request]))["result"]["members"]) == 1
        few, many = await rates([(small, request), (large, request)])
    figure = f"{1e6 / many:.0f} us / {1e6 / few:.0f} us = {few / many:.2f}"
    row("find_members among 10,000 / among 100", figure, "at most 2")


class Subscriber(asyncio.Protocol):
    received = 0

    def connection_made(self, transport):
        transport.write(http("GET", "/v1/mobs/crew/stream"))

    def data_received(self, data):
        self.received += len(data)


async def memory(turns):
    def take_turns(member, numbers):
        for number in numbers:
            work_ref = f"{member}-{number}"
            yield rpc("mob/send", identity=f"m{member}", content="Go on.", work_ref=work_ref)
            yield rpc("mob/wait_work", work_ref=work_ref)

    with server("mobpack") as (address, pid):
        await populate(address, ROSTER)
        connect = asyncio.get_running_loop().create_connection
        readers = [await connect(Subscriber, *address) for _ in range(SUBSCRIBERS)]
        megabytes, step = [], turns // 10 // ROSTER
        for start in range(0, 10 * step, step):
            numbers = range(start, start + step)
            await asyncio.gather(
                *(exchange(address, take_turns(m, numbers)) for m in range(ROSTER))
            )
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
        await asyncio.sleep(1)
        sizes = [reader.received for _, reader in readers]
        assert min(sizes) > 1000 * turns, "a subscriber missed events"
        for transport, _ in readers:
            transport.close()
    figure = f"{megabytes[-1]:.0f} MB / {megabytes[1]:.0f} MB = {megabytes[-1] / megabytes[1]:.2f}"
    row(f"memory at {turns:,} turns / at a fifth, {SUBSCRIBERS} subscribers", figure, "flat")
    print("  MB after each tenth:", *(f"{size:.0f}" for size in megabytes))


def main(*words):
    if len(words) == 2:
        return asyncio.run(serve(words[0], socket.socket(fileno=int(words[1]))))
    first_call()
    asyncio.run(roster_reads())
    asyncio.run(finding())
    return asyncio.run(memory(int(words[0]) if words else TURNS))


if __name__ == "__main__":
    main(*sys.argv[1:])

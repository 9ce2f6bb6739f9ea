"""Many guests' runs at once on a served pack: their time, the health check's, and memory.

    python -m benchmarks.guests [GUESTS]

The server is `mobpack serve`, and its model is a loopback server that takes a second. Beside it an
empty starlette server is probed at the same moments, which shows what the machine adds. Memory is
read from /proc, so this needs Linux.
"""

import asyncio
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.gateway import TOKEN, exchange, frame, row, server

GUESTS, RUNS_EACH, WAVES = 100, 10, 3
MODEL_SECONDS = 1.0
PROBE_SECONDS = 0.01
SETTLING_SECONDS = 15
PACK = """
[mobpack]
name = "crew"
version = "1.0.0"

[profiles.writer]
model = "openai/test"
instructions = "Answer."

[flows.main.steps.answer]
role = "writer"
message = "{{ params.prompt }}"
"""
CHUNKS = [
    {"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]},
    {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
]
REPLY = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, CHUNKS), "[DONE]")).encode()


async def answer_as_model(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            await asyncio.sleep(MODEL_SECONDS)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY))
    except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
        writer.close()


@contextmanager
def served(model_port):
    with tempfile.TemporaryDirectory() as folder:
        pack = Path(folder, "crew")
        pack.mkdir()
        (pack / "mobpack.toml").write_text(PACK)
        env = os.environ | {
            "MOBPACK_HOME": f"{folder}/home",
            "MOBPACK_TOKEN": TOKEN,
            "OPENAI_BASE_URL": f"http://127.0.0.1:{model_port}/v1",
            "OPENAI_API_KEY": "sk-benchmark-0123456789",
        }
        command = [sys.executable, "-m", "mobpack", "serve", pack, "--port", "0"]
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                greeting = next(line for line in process.stderr if " at http" in line)
                yield ("127.0.0.1", int(greeting.rpartition(":")[2])), process.pid
            finally:
                process.kill()


async def call(address, token, method, **params):
    body = frame(method, **params)
    head = f"POST /rpc HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    return json.loads(await exchange(address, [request]))["result"]


async def run(address, token):
    started = await call(address, token, "run/start", prompt="Hello")
    return await call(address, token, "run/wait", run_id=started["run_id"])


def probe(targets, is_over, results):
    """In a process of its own, so that the load's client holds no answer up.

    A probe that is late counts once for each that it kept from being sent.
    """

    def times_of(target):
        address, path = target
        connection = HTTPConnection(*address)
        times = []
        while not is_over.wait(PROBE_SECONDS):
            began = time.perf_counter()
            connection.request("GET", path)
            connection.getresponse().read()
            seconds = time.perf_counter() - began
            times += [seconds - n * PROBE_SECONDS for n in range(int(seconds / PROBE_SECONDS) + 1)]
        return times

    with ThreadPoolExecutor() as pool:
        times = list(pool.map(times_of, targets))
    results.put([statistics.quantiles(each, n=100)[98] for each in times])


def megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def wave(address, pid, empty, tokens):
    processes = multiprocessing.get_context("fork")
    is_over = processes.Event()
    results = processes.Queue()
    targets = [(address, "/health"), (empty, "/")]
    prober = processes.Process(target=probe, args=(targets, is_over, results), daemon=True)
    prober.start()
    began = time.perf_counter()
    used_before = processor_seconds(pid)
    reports = await asyncio.gather(*(run(address, token) for token in tokens * RUNS_EACH))
    seconds = time.perf_counter() - began
    used = processor_seconds(pid) - used_before
    is_over.set()
    ours, floor = results.get()
    prober.join()
    done = sum(report["result"] == "Done." for report in reports)
    figure = f"{done:,} in {seconds:.1f} s, {used:.1f} s of processor"
    row(f"{len(reports):,} runs at once from {len(tokens)} guests", figure, "all finish")
    figure = f"{ours * 1000:.0f} ms / {floor * 1000:.0f} ms = {ours / floor:.1f}"
    row("  /health at p99 / an empty starlette route", figure, "under 100 ms")


async def measure(guests):
    model = await asyncio.start_server(answer_as_model, "127.0.0.1", 0, backlog=1024)
    with served(model.sockets[0].getsockname()[1]) as (address, pid), server("empty") as (empty, _):
        tokens = []
        for number in range(guests):
            grant = {"principal": f"guest-{number}", "scopes": ["guest"], "mob_id": "crew"}
            limits = {"max_runs_at_once": RUNS_EACH}
            tokens.append(
                (await call(address, TOKEN, "grant/add", limits=limits, **grant))["token"]
            )
        await asyncio.gather(*(run(address, token) for token in tokens[:10]))  # for the imports
        level = megabytes(pid)
        for _ in range(WAVES):
            await wave(address, pid, empty, tokens)
            at_end = megabytes(pid)
            await asyncio.sleep(SETTLING_SECONDS)
            after = megabytes(pid)
            figure = f"{after:.0f} MB / {level:.0f} MB = {after / level:.2f}"
            row(f"  memory afterwards / before ({at_end:.0f} MB at the end)", figure, "its level")
        holders = (await call(address, TOKEN, "grant/usage", mob_id="crew"))["holders"]
        assert all(each["used"]["tokens"] == 15 * each["used"]["runs"] for each in holders)


if __name__ == "__main__":
    asyncio.run(measure(int(sys.argv[1]) if sys.argv[1:] else GUESTS))

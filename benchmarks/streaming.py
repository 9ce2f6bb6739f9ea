"""CPU for each streamed chunk, with 100 members streaming at once over HTTP on loopback.

The server is another process, so only the client's CPU is counted. `paced` sends each chunk by
itself, as a model does; `burst` sends a reply at once, as a busy client finds it.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import httpx
import openai

from mobpack.platform.http import HttpClient
from mobpack_runtime.messages import Message
from mobpack_runtime.model_router import Endpoint, ModelRouter
from mobpack_runtime.providers.model import ModelRequest
from tests.model_server import chunk, sse

MEMBERS, CHUNKS, ROUNDS = 100, 100, 3
PAUSES = {"paced": 0.025, "burst": 0}
WORD = "word "
KEY = "sk-benchmark-0123456789"


async def serve():
    usage = {"prompt_tokens": 9, "completion_tokens": CHUNKS, "total_tokens": CHUNKS + 9}
    ending = b"".join(sse(chunk("stop"), chunk() | {"choices": [], "usage": usage}, b"[DONE]"))
    word, ending = (b"%x\r\n%s\r\n" % (len(p), p) for p in (*sse(chunk(content=WORD)), ending))

    async def answer(reader, writer):
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                length = int(head.partition(b"content-length:")[2].split()[0])
                pause = PAUSES[json.loads(await reader.readexactly(length))["model"]]
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
                    b"transfer-encoding: chunked\r\n\r\n"
                )
                for _ in range(CHUNKS if pause else 1):
                    writer.write(word if pause else word * CHUNKS)
                    await asyncio.sleep(pause)
                writer.write(ending + b"0\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=MEMBERS * 2)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


class OnHttpx:
    """The `Http` port on httpx, to check the choice of aiohttp."""

    def __init__(self):
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        self._client = httpx.AsyncClient(limits=limits, timeout=None, trust_env=False)
        self.close = self._client.aclose

    @asynccontextmanager
    async def post(self, url, headers, body):
        async with self._client.stream("POST", url, headers=headers, content=body) as response:
            response.status, response.chunks = response.status_code, response.aiter_bytes
            yield response


def ours(url, http):
    router = ModelRouter(http, {"openai": Endpoint(url, KEY)})

    async def call(model):
        heard = []
        request = ModelRequest(model=f"openai/{model}", messages=[Message.user("Hello")])
        await router.complete(request, lambda kind, text: heard.append(text))
        return "".join(heard)

    return call, http.close


def official(url):
    client = openai.AsyncOpenAI(base_url=url, api_key=KEY)

    async def call(model):
        stream = await client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": "Hello"}],
            stream=True,
            stream_options={"include_usage": True},
        )
        return "".join([c.choices[0].delta.content or "" async for c in stream if c.choices])

    return call, client.close


async def microseconds_per_chunk(call, mode):
    began = time.process_time()
    texts = await asyncio.gather(*(call(mode) for _ in range(MEMBERS)))
    spent = time.process_time() - began
    assert set(texts) == {WORD * CHUNKS}
    return spent / (MEMBERS * CHUNKS) * 1e6


async def compare(url):
    peer = f"openai {openai.__version__}"
    clients = {
        "mobpack": ours(url, HttpClient()),
        "mobpack on httpx": ours(url, OnHttpx()),
        peer: official(url),
    }
    for call, _ in clients.values():
        await microseconds_per_chunk(call, "burst")  # imports and connections
    print(f"{'stream':8}{'client':20}{'CPU us/chunk':>14}{'of openai':>11}")
    for mode in PAUSES:
        samples = {name: [] for name in clients}
        for _ in range(ROUNDS):
            for name, (call, _) in clients.items():
                samples[name].append(await microseconds_per_chunk(call, mode))
        medians = {name: statistics.median(values) for name, values in samples.items()}
        for name, cost in medians.items():
            print(f"{mode:8}{name:20}{cost:14.1f}{cost / medians[peer]:11.2f}")
    for _, close in clients.values():
        await close()
    print("Target: at most 0.50 of the openai client.")


def main():
    if sys.argv[1:] == ["serve"]:
        asyncio.run(serve())
        return
    command = [sys.executable, "-m", "benchmarks.streaming", "serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            asyncio.run(compare(f"http://127.0.0.1:{int(server.stdout.readline())}/v1"))
        finally:
            server.kill()


if __name__ == "__main__":
    main()

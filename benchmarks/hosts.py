"""Remote turns beside bare JetStream round trips with an SQLite commit at each end.

The broker, the far end and the caller are three processes. Every commit is synchronous=FULL.
"""

import asyncio
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import nats

import mobpack
from benchmarks.workloads.common import ANSWER
from benchmarks.workloads.ours import PROFILE, InstantModel, team
from tests.hosts.brokers import broker

TRIPS = 2_000


def database(path):
    db = sqlite3.connect(path)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (x)")

    def commit(data):
        with db:
            db.execute("INSERT INTO t VALUES (?)", (data,))

    return commit


async def serve_bare(url, folder):
    commit, stream = database(folder / "far"), (await nats.connect(url)).jetstream()
    await stream.add_stream(name="bare", subjects=["bare.*"])

    async def answer(message):
        commit(message.data)
        await stream.publish_async("bare.answer", message.data)

    await stream.subscribe("bare.ask", cb=answer)
    print("{}", flush=True)
    await asyncio.Event().wait()


async def serve_host(url, folder):
    trust = mobpack.trust_policy(policy="permissive")
    settings = mobpack.Host(storage=folder / "far", default_llm_client=InstantModel(), trust=trust)
    async with mobpack.member_host(url, settings) as host:
        print(json.dumps(host.descriptor), flush=True)
        await host.stopped


@contextmanager
def far_end(kind):
    with tempfile.TemporaryDirectory() as folder, broker(Path(folder)) as url:
        command = [sys.executable, "-m", "benchmarks.hosts", kind, url, folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                yield url, Path(folder), json.loads(process.stdout.readline())
            finally:
                process.kill()


async def rate(trip, concurrency):
    async def worker(number):
        for _ in range(TRIPS // concurrency):
            await trip(number)

    await trip(0)
    start = time.perf_counter()
    await asyncio.gather(*map(worker, range(concurrency)))
    return TRIPS / (time.perf_counter() - start)


async def bare(concurrency):
    with far_end("bare") as (url, folder, _):
        commit, client, waiting = database(folder / "near"), await nats.connect(url), {}
        stream = client.jetstream()

        async def answered(message):
            commit(message.data)
            waiting.pop(int(message.data[:4])).set_result(None)

        async def trip(number):
            answer = waiting[number] = asyncio.get_running_loop().create_future()
            await stream.publish_async("bare.ask", b"%04d" % number + ANSWER.encode())
            await answer

        await stream.subscribe("bare.answer", cb=answered)
        measured = await rate(trip, concurrency)
        await client.close()
        return measured


async def placed(members, measure):
    with far_end("host") as (_, folder, descriptor):
        spec = mobpack.MobBootstrapSpec.persistent(team({"w": PROFILE}), folder / "near")
        async with mobpack.open_mob(spec) as mob:
            host = (await mob.setup.hosts.bind(descriptor))["host_id"]
            await mob.spawn_many(
                mobpack.MemberSpec(f"m{n}", "w", runtime_mode="turn_driven", placement=host)
                for n in range(members)
            )

            async def trip(number):
                result = await mob.wait_work(await mob.send(f"m{number}", ANSWER))
                assert result.output == ANSWER, result

            return await measure(trip)


async def crowd(trip):
    start = time.perf_counter()
    await asyncio.gather(*map(trip, range(5_000)))
    everyone, each = time.perf_counter() - start, []
    for number in range(0, 5_000, 10):
        start = time.perf_counter()
        await trip(number)
        each.append((time.perf_counter() - start) * 1000)
    return everyone, statistics.median(each), statistics.quantiles(each, n=100)[98]


async def main():
    print(f"{'round trips a second':<24}{'mobpack':>10}{'bare':>10}   ratio (target)")
    for n in 1, 100:
        pairs = [
            (await placed(n, lambda trip, n=n: rate(trip, n)), await bare(n)) for _ in range(3)
        ]
        ours, peer = map(statistics.median, zip(*pairs, strict=True))
        print(f"{f'concurrency {n}':<24}{ours:>10,.0f}{peer:>10,.0f}   {ours / peer:.2f}x (0.5x)")
    everyone, median, worst = await placed(5_000, crowd)
    print(
        f"5,000 placed members: a turn for all in {everyone:.1f} s; "
        f"one turn in {median:.1f} ms (99th percentile {worst:.1f} ms)"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve = serve_bare if sys.argv[1] == "bare" else serve_host
        asyncio.run(serve(sys.argv[2], Path(sys.argv[3])))
    asyncio.run(main())

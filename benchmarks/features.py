"""Every feature through each interface that has it, on a small input and one ten times larger.

Runs call an instant model server on loopback. CLI times are the whole process; the others are the
call alone, the first in its process or page. Memory is the peak of the process that does the work
(in a browser, its largest). `floor` is the least that the larger job could cost: tar and zstd for
packs, and for runs one bare HTTP call and one commit for each model call (in a browser, from
JavaScript). Needs Linux.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import aiohttp

from benchmarks.hosts import database
from benchmarks.packing import make_source
from benchmarks.workloads import teams
from e2e.sites import Author, chromium, load_mob, using
from tests.hosts.brokers import free_port

MOBPACK = str(Path(sys.executable).with_name("mobpack"))
TOKEN = "benchmark-token-0123456789"
RUNS = {
    "chain, steps": (teams.chain, 30),
    "fan-out, members": (teams.fan_out, 50),
    "loop, iterations": (teams.loop, 10),
    "conversation, messages": (teams.conversation, 20),
    "Python tool, calls": (teams.python_tool, 20),
    "first search, assets": (teams.search, 300),
}
# Each command's words, the same in Python, and its floor.
PACKING = {
    "validate": ("validate SOURCE", "validate(SOURCE)", "find SOURCE -size +0"),
    "build and sign": (
        "build SOURCE -o PACK --sign me.key",
        "build(SOURCE, PACK, sign='me.key')",
        "tar c SOURCE | zstd -T0 | openssl dgst -sha256",
    ),
    "verify": ("verify PACK", "verify(PACK)", "zstd -dc PACK | openssl dgst -sha256"),
    "inspect": ("inspect PACK", "inspect(PACK)", "tar --zstd -tf PACK"),
    "diff": ("diff PACK PACK", "diff(PACK, PACK)", "tar --zstd -tf PACK; tar --zstd -tf PACK"),
    "unpack": (
        "unpack PACK -o NEW",
        "unpack(PACK, NEW)",
        "mkdir NEW; tar --zstd -xf PACK -C NEW; sync -f NEW",
    ),
    "web build": (
        "web build PACK -o NEW",
        "build_site(PACK, NEW)",
        "cp PACK NEW; openssl dgst -sha256 NEW",
    ),
}
TIMED = """import time, mobpack
f, start = mobpack.{}, time.perf_counter()
f({}
print(time.perf_counter() - start)"""
# Through a small parent, because a child's peak memory starts at its parent's size.
MEASURED = """import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=open(sys.argv[1], "w"))
sys.exit(status > 0)"""
# One fetch and one strict IndexedDB commit for each call; or all the calls at once, and one commit.
BARE_PAGE = """const [url, batches] = arg, done = (r, on) => new Promise((ok) => (r[on] = ok));
const opening = indexedDB.open("floor");
opening.onupgradeneeded = () => opening.result.createObjectStore("t", { autoIncrement: true });
await done(opening, "onsuccess");
const body = JSON.stringify({ messages: [{ role: "user", content: "go" }] });
const headers = { authorization: "Bearer x", "content-type": "application/json" };
const call = async () => (await fetch(url, { method: "POST", body, headers })).text();
for (const length of batches) {
  const answers = await Promise.all(Array.from({ length }, call));
  const writing = opening.result.transaction("t", "readwrite", { durability: "strict" });
  writing.objectStore("t").add(answers);
  await done(writing, "oncomplete");
}"""
IN_PAGE = (
    "async (arg) => {{ const t = performance.now(); {}; return (performance.now() - t) / 1e3 }}"
)
SPAWN = """
import asyncio, sys, time, mobpack
async def main(pack, size):
    async with mobpack.open_mob(mobpack.MobBootstrapSpec(definition=pack, name="m" + size)) as mob:
        start = time.perf_counter()
        names = [f"m{n}" for n in range(int(size))]
        await mob.spawn_many(mobpack.MemberSpec(n, "r0", runtime_mode="turn_driven") for n in names)
        assert len(mob.list_members()) == int(size)
        print(time.perf_counter() - start)
asyncio.run(main(*sys.argv[1:]))
"""


def process(*command):
    """Seconds, megabytes and output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as peak:
        arguments = [sys.executable, "-S", "-c", MEASURED, peak.name, *map(str, command)]
        done = subprocess.run(arguments, stdout=output, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stderr
        output.seek(0)
        return *map(float, peak.read().split()), output.read()


def cli(*words):
    return process(MOBPACK, *words)[:2]


def python(script, *arguments):
    _, memory, output = process(sys.executable, "-c", script, *arguments)
    return float(output.split()[-1]), memory


def python_call(call):
    return python(TIMED.format(*call.split("(", 1)))


def peak_of(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def served(pack, work):
    port = free_port()

    def call(method, **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/rpc", body, headers)
        return json.load(urllib.request.urlopen(request))["result"]

    command = [
        MOBPACK,
        "serve",
        pack,
        "--port",
        str(port),
        "--allow",
        "python",
        "--mob",
        f"p{port}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            while b"Serving" not in server.stdout.readline():
                assert server.poll() is None
            call("pack/info")
            start = time.perf_counter()
            work(call)
            return time.perf_counter() - start, peak_of(server.pid)
        finally:
            server.terminate()


def in_page(author, pack, base_url, script, argument):
    with (
        author.serve(author.site(pack, "--allow", "python", "--template", "bare")) as url,
        chromium() as browser,
    ):
        page = browser.new_page()
        load_mob(page, url, using(base_url))
        seconds = page.evaluate(IN_PAGE.format(script), argument)
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")[
            "processInfo"
        ]
        return seconds, max(peak_of(each["id"]) for each in processes if each["type"] == "renderer")


async def bare_calls(base_url, batches):
    commit, body = (
        database(tempfile.mktemp(dir=".")),
        {"messages": [{"role": "user", "content": "go"}]},
    )

    async def call():
        async with session.post(f"{base_url}/chat/completions", json=body) as response:
            return await response.read()

    async with aiohttp.ClientSession() as session:
        start = time.perf_counter()
        for batch in batches:
            commit(b"".join(await asyncio.gather(*(call() for _ in range(batch)))))
        return time.perf_counter() - start


def row(feature, interface, small, large, floor=None):
    beside = f"{floor:>8.3f} {large[0] / floor:>7.1f}" if floor else ""
    times = f"{small[0]:>8.3f} {large[0]:>8.3f} {large[0] / small[0]:>6.1f}"
    print(
        f"{feature:<36} {interface:<8} {times} {small[1]:>7.0f} {large[1]:>7.0f} {beside}",
        flush=True,
    )


def time_packing():
    sizes = {"small": (300, 10_000_000), "large": (3_000, 100_000_000)}
    for name, (files, size) in sizes.items():
        make_source(Path(name), files, size)

    def filled(text, name, quote=""):
        new = f"new-{time.monotonic_ns()}"
        for word, value in {"SOURCE": name, "PACK": f"{name}.mobpack", "NEW": new}.items():
            text = text.replace(word, f"{quote}{value}{quote}")
        return text

    for feature, (words, call, least) in PACKING.items():
        label = f"{feature}, 10 and 100 MB"
        by_cli = [cli(*filled(words, name).split()) for name in sizes]
        floor = process("sh", "-c", filled(least, "large"))[0]
        row(label, "CLI", *by_cli, floor)
        row(label, "Python", *(python_call(filled(call, name, "'")) for name in sizes), floor)


def time_runs(author, base_url):
    def calls_so_far():
        return int(urllib.request.urlopen(f"{base_url}/chat/completions").read())

    def over_rpc(call, prompt):
        report = call("run/wait", run_id=call("run/start", prompt=prompt)["run_id"])
        assert report["status"] == "completed", report

    page_run = "const r = await mob.run({ prompt: arg }); if (r.error) throw Error(r.error.message)"
    for feature, (make, size) in RUNS.items():
        cases = [(author.pack(author.write(make(n))), f"count {n}") for n in (size, 10 * size)]
        label, measured = f"{feature}: {size}, {10 * size}", []
        for pack, prompt in cases:
            before = calls_so_far()
            measured.append(cli("run", pack, "-q", "-p", prompt, "--allow", "python"))
        count = calls_so_far() - before
        batches = [count] if make is teams.fan_out else [1] * count
        floor = page_floor = None
        if make is not teams.search:
            floor = asyncio.run(bare_calls(base_url, batches))
            bare = [f"{base_url}/chat/completions", batches]
            page_floor = in_page(author, cases[0][0], base_url, BARE_PAGE, bare)[0]
        row(label, "CLI", *measured, floor)
        calls = [f"run({str(pack)!r}, {prompt!r}, allow=['python'])" for pack, prompt in cases]
        row(label, "Python", *map(python_call, calls), floor)
        row(
            label,
            "RPC",
            *(served(pack, lambda call, p=p: over_rpc(call, p)) for pack, p in cases),
            floor,
        )
        row(
            label,
            "browser",
            *(in_page(author, pack, base_url, page_run, p) for pack, p in cases),
            page_floor,
        )
        if make is teams.chain:
            run_ids = [
                json.loads(process(MOBPACK, "run", pack, "-p", p, "--json")[2])["run_id"]
                for pack, p in cases
            ]
            row("logs of that chain", "CLI", *(cli("logs", run_id) for run_id in run_ids))
            row("logs of that chain", "Python", *(python_call(f"logs({i!r}, id)") for i in run_ids))


def time_roster(author, base_url):
    pack, sizes = author.pack(author.write(teams.chain(1))), (300, 3_000)
    specs = [
        [{"identity": f"m{n}", "profile": "r0", "runtime_mode": "turn_driven"} for n in range(s)]
        for s in sizes
    ]

    def over_rpc(call, members):
        mob_id = call("mob/create")["mob_id"]
        call("mob/spawn_many", mob_id=mob_id, specs=members)
        assert len(call("mob/members", mob_id=mob_id)["members"]) == len(members)

    in_browser = """const { mob_id } = await mob.rpc("mob/create", {});
        await mob.rpc("mob/spawn_many", { mob_id, specs: arg });
        await mob.rpc("mob/members", { mob_id })"""
    label = "spawn and list members: 300, 3000"
    row(label, "Python", *(python(SPAWN, pack, size) for size in sizes))
    row(label, "RPC", *(served(pack, lambda call, s=s: over_rpc(call, s)) for s in specs))
    row(label, "browser", *(in_page(author, pack, base_url, in_browser, s) for s in specs))
    row("list those members", "CLI", *(cli("mob", "members", f"m{size}") for size in sizes))


def time_starting():
    def best(*command):
        return min(process(*command)[0] for _ in range(15))

    bare, helped = best(sys.executable, "-c", "pass"), best(MOBPACK, "--help")
    print(
        f"\nmobpack --help: {helped * 1000:.0f} ms, {helped / bare:.1f}x bare Python (5x at most)"
    )
    peer = best(sys.executable, "-c", "import langgraph.graph") - bare
    for statement in "import mobpack", "from mobpack import run":
        cost = max(best(sys.executable, "-c", statement) - bare, 0)
        print(f"{statement}: {cost * 1000:.0f} ms, {cost / peer:.2f}x LangGraph (0.25x at most)")


@contextmanager
def model_server():
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.workloads.model"], stdout=subprocess.PIPE
    ) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.kill()


def main():
    with model_server() as base_url, tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        author = Author(folder, [MOBPACK])
        os.chdir(folder)
        os.environ.update(
            MOBPACK_HOME=str(author.home), MOBPACK_TOKEN=TOKEN, OPENAI_BASE_URL=base_url
        )
        Path("bare").mkdir()
        Path("bare/index.html").write_text("<!doctype html><head><title>Bare</title></head>")
        author.site(warm := author.pack())  # fills the caches, bytecode among them
        cli("run", warm, "-q", "-p", "go", "-m", "openai/test")
        print(
            f"{'feature':<36} {'through':<8} {'small s':>8} {'large s':>8} {'growth':>6} ", end=""
        )
        print(f"{'MB':>7} {'MB':>7} {'floor s':>8} {'x floor':>7}")
        time_packing()
        time_runs(author, base_url)
        time_roster(author, base_url)
        time_starting()


if __name__ == "__main__":
    main()

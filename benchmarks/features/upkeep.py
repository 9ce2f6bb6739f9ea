"""Features that work on what is stored: logs, a retry, removal, and a mob's roster."""

import json
import os
import shutil
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from unittest import mock

from benchmarks.features import processes
from benchmarks.workloads import teams

SPAWN = """
async def spawn():
    async with mobpack.open_mob(mobpack.MobBootstrapSpec(definition=pack, name=f"m{size}")) as mob:
        names = [f"m{n}" for n in range(size)]
        await mob.spawn_many(mobpack.MemberSpec(n, "r0", runtime_mode="turn_driven") for n in names)
        assert len(mob.list_members()) == size
asyncio.run(spawn())"""
PAGE_SPAWN = """const { mob_id } = await mob.rpc("mob/create", {});
await mob.rpc("mob/spawn_many", { mob_id, specs: arg });
await mob.rpc("mob/members", { mob_id })"""
PAGE_FILL = """window.run_ids = [];
while (run_ids.length < arg) run_ids.push(completed(await mob.run({ prompt: "go" })).run_id);"""


def time_logs(bench, label, sizes):
    @cache
    def run_of(size):
        done = bench.cli("run", bench.pack(teams.chain(size)), "-p", "go", "--json")
        return json.loads(done.output)["run_id"]

    bench.row(label, "CLI", lambda size: bench.cli("logs", run_of(size)), sizes)
    bench.row(
        label, "Python", lambda size: bench.python(f"mobpack.logs({run_of(size)!r}, id)"), sizes
    )


def time_retry(bench, label, sizes):
    """Only the step after the map is left to do."""
    pack = bench.pack(teams.failing_after_a_map())

    def params_of(size):
        return {"items": teams.items(size), "prompt": f"attempt-{time.monotonic_ns()}"}

    def failed_run(size):
        script = f"import mobpack\nreport = mobpack.run({str(pack)!r}, params={params_of(size)!r})"
        script += "\nassert report.status == 'failed'\nprint(report.run_id)"
        return bench.process(sys.executable, "-c", script).output.strip()

    def by_python(size):
        return bench.python(
            f"assert not (error := mobpack.retry({failed_run(size)!r}).error), error"
        )

    def by_rpc(size):
        run_ids = []

        def fail(client):
            run_ids.append(client.run(status="failed", params=params_of(size))["run_id"])
            return client

        def retry(client):
            client.wait(client.call("run/retry", run_id=run_ids[0])["run_id"])

        return bench.rpc(pack, retry, setup=fail)

    def by_page(size):
        setup = "window.failed = await mob.run({ params: arg })"
        return bench.page(pack, "completed(await mob.retry(failed.run_id))", params_of(size), setup)

    bench.row(label, "CLI", lambda size: bench.cli("retry", failed_run(size), "-q"), sizes)
    bench.row(label, "Python", by_python, sizes)
    bench.row(label, "RPC", by_rpc, sizes)
    bench.row(label, "browser", by_page, sizes)


@cache
def store_of_runs(bench, size):
    """A folder with a store of that many ended runs, and their ids."""
    bench.empty_store()
    with processes.serving(bench.pack(teams.chain(3))) as (client, _):
        run_ids = [client.run(prompt="go")["run_id"] for _ in range(size)]
    return shutil.copytree(bench.store_folder, f"store-{size}"), run_ids


def restored_runs(bench, size):
    folder, run_ids = store_of_runs(bench, size)
    bench.empty_store()
    shutil.copytree(folder, bench.store_folder, dirs_exist_ok=True)
    return run_ids


def rewriting_floor(bench, size):
    restored_runs(bench, size)
    setup = f"import sqlite3\nstore = sqlite3.connect({str(bench.store_folder / 'runs.sqlite3')!r})"
    return bench.python("store.execute('VACUUM'); store.close()", setup).seconds


def time_rm(bench, label, sizes):
    pack = bench.pack(teams.chain(3))

    def by_python(size):
        return bench.python(f"mobpack.rm(*{restored_runs(bench, size)!r})")

    def by_rpc(size):
        run_ids = restored_runs(bench, size)
        return bench.rpc(pack, lambda client: client.call("run/rm", run_ids=run_ids))

    def by_page(size):
        return bench.page(pack, 'await mob.rpc("run/rm", { run_ids })', size, PAGE_FILL)

    floor = cache(partial(rewriting_floor, bench, sizes[-1]))
    bench.row(label, "CLI", lambda size: bench.cli("rm", *restored_runs(bench, size)), sizes, floor)
    bench.row(label, "Python", by_python, sizes, floor)
    bench.row(label, "RPC", by_rpc, sizes, floor)
    bench.row(label, "browser", by_page, sizes)


def time_prune(bench, label, sizes):
    def apart(size):
        """Settings under which there are no caches to trim, since others share the web's."""
        home = Path(tempfile.mkdtemp(dir=".")).absolute()
        shutil.copytree(store_of_runs(bench, size)[0], home / "data")
        return mock.patch.dict(os.environ, MOBPACK_HOME=str(home), TMPDIR=str(home))

    def by_cli(size):
        with apart(size):
            return bench.cli("prune", "--older-than", "0s")

    def by_python(size):
        with apart(size):
            statement = f"assert len(mobpack.prune(timedelta()).run_ids) == {size}"
            return bench.python(statement, "from datetime import timedelta")

    def by_rpc(size):
        run_ids = restored_runs(bench, size)

        def prune(client):
            assert len(client.call("run/prune", older_than=0)["run_ids"]) == len(run_ids)

        return bench.rpc(bench.pack(teams.chain(3)), prune)

    def by_page(size):
        script = 'await mob.rpc("run/prune", { older_than: 0 })'
        return bench.page(bench.pack(teams.chain(3)), script, size, PAGE_FILL)

    floor = cache(partial(rewriting_floor, bench, sizes[-1]))
    bench.row(label, "CLI", by_cli, sizes, floor)
    bench.row(label, "Python", by_python, sizes, floor)
    bench.row(label, "RPC", by_rpc, sizes, floor)
    bench.row(label, "browser", by_page, sizes)


def time_roster(bench, label, sizes):
    pack = bench.pack(teams.chain(1))

    def specs_of(size):
        spec = {"profile": "r0", "runtime_mode": "turn_driven"}
        return [{"identity": f"m{n}", **spec} for n in range(size)]

    @cache
    def by_python(size):
        return bench.python(SPAWN, f"import asyncio\npack, size = {str(pack), size!r}")

    def spawn(client, specs):
        mob_id = client.call("mob/create")["mob_id"]
        client.call("mob/spawn_many", mob_id=mob_id, specs=specs)
        assert len(client.call("mob/members", mob_id=mob_id)["members"]) == len(specs)

    def list_by_cli(size):
        by_python(size)
        return bench.cli("mob", "members", f"m{size}")

    bench.row(label, "Python", by_python, sizes)
    bench.row(label, "RPC", lambda n: bench.rpc(pack, partial(spawn, specs=specs_of(n))), sizes)
    bench.row(label, "browser", lambda size: bench.page(pack, PAGE_SPAWN, specs_of(size)), sizes)
    bench.row("list those members", "CLI", list_by_cli, sizes)


FEATURES = {
    "logs of a chain, steps": (time_logs, 30),
    "retry after a map, items": (time_retry, 100),
    "rm, runs": (time_rm, 10),
    "prune, runs": (time_prune, 10),
    "spawn and list members": (time_roster, 300),
}


def measure(bench):
    for name, (time_feature, size) in FEATURES.items():
        if bench.wants(label := f"{name}: {size}, {10 * size}"):
            bench.empty_store()
            time_feature(bench, label, (size, 10 * size))

"""The other processes of test_processes.py: `python -m tests.services.processes JOB STORE ...`."""

import asyncio
import os
import signal
import sys

from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.errors import MobError
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.rpc import Connection
from tests.services.helpers import Clock

DUE = "2030-01-01T00:01:00Z"


async def race(path):
    """For each line, try to bind the member that it names, and say how that went."""
    async with Runtime(store=SqliteStore(path), model=ScriptedModel()) as runtime:
        connection = Connection(runtime, None)
        for line in sys.stdin:
            goal = {"mob_id": "m", "title": str(os.getpid()), "target": line.strip()}
            try:
                await connection.call("workgraph/goal/create", goal)
                print("admitted", flush=True)
            except MobError as error:
                print(error.code, flush=True)


class DoomedStore(SqliteStore):
    """Kills its process just before, or just after, the commit that holds an occurrence."""

    def __init__(self, path, when):
        super().__init__(path)
        self._when = when

    async def commit(self, rows, documents):
        fires = any("/occurrences/" in stream for stream, _, _ in rows)
        if not (fires and self._when == "before"):
            await super().commit(rows, documents)
        if fires:
            os.kill(os.getpid(), signal.SIGKILL)


async def fire(path, when):
    store = DoomedStore(path, when)
    async with Runtime(store=store, model=ScriptedModel("ok"), clock=Clock(DUE)) as runtime:
        await runtime.mob("m")
        await asyncio.wait_for(asyncio.Event().wait(), 60)  # the store ends this process


if __name__ == "__main__":
    asyncio.run({"race": race, "fire": fire}[sys.argv[1]](*sys.argv[2:]))

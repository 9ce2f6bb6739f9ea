"""Other processes that use a store: `python -m tests.store.writers ACT PATH`."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from mobpack.platform.sqlite_store import SqliteStore
from tests.server.support import eventually


@contextmanager
def other_process(act, path):
    """In a process group of its own, as a shell would start it: only there does Ctrl-Z work."""
    command = [sys.executable, "-m", __name__, act.__name__, str(path)]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, process_group=0) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def stopped_process(act, path):
    with other_process(act, path) as process:
        eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        yield process


async def stop_while_writing(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("BEGIN IMMEDIATE")
    os.kill(os.getpid(), signal.SIGSTOP)
    database.close()


async def press_ctrl_z_in_a_commit(path):
    class Interrupting(dict):
        def items(self):
            os.kill(os.getpid(), signal.SIGTSTP)
            return super().items()

    store = SqliteStore(path)
    await store.commit([], Interrupting(theirs=b"whole"))
    await store.commit([], {"later": b"too"})


async def count_under_a_lock(path):
    store = SqliteStore(path)
    counter = Path(path).with_name("counter")
    for _ in range(150):
        while (release := await store.lock("counter")) is None:
            pass
        counter.write_text(str(int(counter.read_text()) + 1))
        release()


async def stop_holding_a_lock(path):
    release = await SqliteStore(path).lock("theirs")
    os.kill(os.getpid(), signal.SIGSTOP)
    release()


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](sys.argv[2]))

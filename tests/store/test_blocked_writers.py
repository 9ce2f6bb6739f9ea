"""A process that is stopped holds up no reader, and is named to the writers that it holds up."""

import asyncio
import signal
import sys

import pytest

from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.errors import StoreError
from tests.store.writers import press_ctrl_z_in_a_commit, stop_while_writing, stopped_process
from tests.virtual_time import next_pass


@pytest.fixture
async def store(tmp_path):
    store = SqliteStore(tmp_path / "store")
    await store.commit([("x", 1, b"one")], {"key": b"value"})
    yield store
    await store.close()


async def test_reads_go_on_while_commits_wait_and_those_keep_their_order(store):
    with stopped_process(stop_while_writing, store.path) as writer:
        first = asyncio.create_task(store.commit([("x", 2, b"two")], {}))
        second = asyncio.create_task(store.commit([("x", 3, b"three")], {"key": None}))
        await next_pass()
        reader = SqliteStore(store.path)
        for each in store, reader:
            assert await each.read("x", 0, 9) == [(1, b"one")]
            assert await each.scan("") == [("key", b"value")]
        await reader.close()
        assert not first.done()
        writer.send_signal(signal.SIGCONT)
        await asyncio.gather(first, second)
    assert await store.read("x", 1, 9) == [(2, b"two"), (3, b"three")]


async def test_a_blocked_writer_names_the_stopped_process(store, monkeypatch, caplog):
    monkeypatch.setattr("mobpack_runtime.limits.runs.STORE_BUSY_SECONDS", 0.1)
    monkeypatch.setattr("mobpack_runtime.limits.runs.STORE_NOTICE_SECONDS", 0.01)
    with stopped_process(stop_while_writing, store.path) as writer:
        for write in store.commit([("x", 2, b"two")], {}), store.erase("x"):
            with pytest.raises(StoreError) as refusal:
                await write
            assert refusal.value.code == "store_busy"
    cause = f"process {writer.pid}, which is stopped" if sys.platform == "linux" else "process"
    assert cause in str(refusal.value)
    assert [cause in message for message in caplog.messages] == [True, True]
    await store.commit([("x", 2, b"two")], {})
    assert len(await store.read("x", 0, 9)) == 2


async def test_ctrl_z_waits_for_the_end_of_a_commit(store):
    with stopped_process(press_ctrl_z_in_a_commit, store.path) as writer:
        assert await store.get("theirs") == b"whole"
        assert await store.get("later") is None
        await store.commit([("x", 2, b"two")], {})
        writer.send_signal(signal.SIGCONT)
        assert writer.wait(30) == 0
    assert await store.get("later") == b"too"

"""What is erased is in no file afterwards, and its space is given back."""

import random
from contextlib import ExitStack

import mobpack
from mobpack.platform.sqlite_store import SqliteStore
from mobpack.testing import ScriptedModel
from tests.released.freeze import FOLDER, unpacked
from tests.scenarios.world import team
from tests.store.writers import (
    count_under_a_lock,
    other_process,
    stop_holding_a_lock,
    stopped_process,
)


def all_bytes(folder):
    """Not the `-shm` file, which holds no text: closing it would drop this process's locks."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in files if not path.name.endswith("-shm"))


def lock_files(store):
    return list(store.path.with_name(store.path.name + "-locks").iterdir())


async def test_erasing_leaves_no_trace_while_another_process_has_the_store_open(tmp_path):
    store = SqliteStore(tmp_path / "store")
    chance = random.Random(1)
    names = "abcdef"
    for number in range(1, 301):
        name = chance.choice(names)
        text = f"TEXT-{name} ".encode() * chance.choice([3, 40, 2000])
        await store.commit([(f"TEXT-{name}/events", number, text)], {f"TEXT-{name}/state": text})
    size = len(all_bytes(tmp_path))
    with stopped_process(stop_holding_a_lock, store.path):
        for position, name in enumerate(names[:-1]):
            await store.erase(f"TEXT-{name}/")
            found = all_bytes(tmp_path)
            assert [n for n in names if f"TEXT-{n}".encode() in found] == [*names[position + 1 :]]
        assert len(found) < size / 3
    assert await store.folders("") == ["TEXT-f"]
    await store.close()


async def test_a_store_of_the_first_release_forgets_too(tmp_path):
    data = unpacked(FOLDER / "0.1.0.tar.gz", tmp_path) / "home/data"
    store = SqliteStore(data / "runs.sqlite3")
    size = store.path.stat().st_size
    assert b"held for you" in all_bytes(data)
    others = [name for name in await store.folders("mob/") if name != "frozen"]
    await store.erase("mob/frozen/")
    assert b"held for you" not in all_bytes(data)
    assert store.path.stat().st_size < size
    assert await store.folders("mob/") == others
    await store.close()


async def test_a_destroyed_mob_leaves_neither_its_messages_nor_its_blobs(tmp_path):
    host = mobpack.Host(storage=tmp_path / "data/store", default_llm_client=ScriptedModel("ok"))
    async with mobpack.open_runtime(host) as runtime:
        mob = await runtime.open_mob(team(), "m")
        await mob.ensure_member("w", "w")
        await mob.context.blobs.put("key", b"MARK-blob" * 1000)
        await mob.wait_work(await mob.send("w", "MARK-message"))
        assert b"MARK-blob" in all_bytes(tmp_path / "data")
        await mob.destroy()
        assert b"MARK-" not in all_bytes(tmp_path / "data")


async def test_a_lock_leaves_no_file_and_erasing_removes_those_of_dead_processes(tmp_path):
    store = SqliteStore(tmp_path / "store")
    release = await store.lock("ours")
    assert await store.lock("ours") is None
    release()
    assert lock_files(store) == []
    with stopped_process(stop_holding_a_lock, store.path):
        await store.erase()
        assert await store.lock("theirs") is None
        assert await store.is_locked("theirs")
    assert lock_files(store)
    await store.erase()
    assert lock_files(store) == []
    await store.close()


async def test_a_lock_has_one_holder_while_its_file_comes_and_goes(tmp_path):
    (tmp_path / "counter").write_text("0")
    store = SqliteStore(tmp_path / "store")
    with ExitStack() as stack:
        counting = [
            stack.enter_context(other_process(count_under_a_lock, store.path)) for _ in range(3)
        ]
        while any(process.poll() is None for process in counting):
            await store.erase()
    assert (tmp_path / "counter").read_text() == "450"
    await store.close()

"""A store on a network file system, as the system's table of mounts would show one."""

import asyncio
import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from mobpack.platform import network_folders, sqlite_store
from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.errors import StoreError


@pytest.fixture
def mount_as(tmp_path, monkeypatch):
    def mount_as(kind):
        device = tmp_path.stat().st_dev
        (table := tmp_path / "mountinfo").write_text(
            "20 1 999:1 / /mnt rw - nfs4 server:/other rw\n"
            f"21 1 {os.major(device)}:{os.minor(device)} / /my\\040home rw shared:1 - {kind} x rw\n"
        )
        monkeypatch.setattr(network_folders, "MOUNTS", table)

    return mount_as


def mode_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("ext4", "wal"), ("fuseblk", "wal"), ("nfs4", "delete"), ("fuse.sshfs", "delete")],
)
async def test_only_a_local_store_shares_memory(kind, mode, mount_as, tmp_path):
    mount_as(kind)
    store = SqliteStore(tmp_path / "runs")
    await store.commit([("a", 1, b"x")], {})

    assert (tmp_path / "runs-shm").exists() == (mode == "wal")
    assert mode_of(store.path) == mode
    await store.close()


async def test_an_earlier_store_is_converted_for_good_once_nobody_has_it_open(
    mount_as, tmp_path, monkeypatch
):
    mount_as("ext4")
    earlier = SqliteStore(path := tmp_path / "runs")
    await earlier.commit([("a", 1, b"x")], {"key": b"value"})
    mount_as("cifs")
    monkeypatch.setattr(sqlite_store, "STORE_BUSY_SECONDS", 0)
    with pytest.raises(StoreError, match="network file system"):
        SqliteStore(path)
    await earlier.close()

    for kind in "cifs", "ext4":  # the second is the file server itself
        mount_as(kind)
        store = SqliteStore(path)
        assert (await store.read("a", 0, 9), await store.get("key")) == ([(1, b"x")], b"value")
        await store.close()
        assert mode_of(path) == "delete"


async def test_a_commit_waits_for_a_reader_and_erasing_leaves_nothing(mount_as, tmp_path):
    mount_as("nfs")
    store = SqliteStore(tmp_path / "runs")
    with closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM rows")
        commit = asyncio.create_task(store.commit([("a/1", 1, b"private")], {"b": b"kept"}))
        await asyncio.sleep(0)
        assert not commit.done()
    await commit
    assert await store.read("a/1", 0, 9) == [(1, b"private")]

    await store.erase("a/")

    assert await store.get("b") == b"kept"
    assert not any(
        b"private" in path.read_bytes() for path in tmp_path.glob("runs*") if path.is_file()
    )
    await store.close()


def test_macos_marks_its_local_volumes(tmp_path, monkeypatch):
    volumes = [
        SimpleNamespace(mountpoint="/", opts="ro,local,rootfs"),
        SimpleNamespace(mountpoint=str(tmp_path / "share"), opts="rw,nosuid"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: volumes)

    assert network_folders.lacks_the_local_flag(tmp_path / "share" / "runs")
    assert not network_folders.lacks_the_local_flag(tmp_path / "shared" / "runs")

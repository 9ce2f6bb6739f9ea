"""The `Store` port on SQLite: synced at every commit, and shared between processes.

It uses WAL, whose index is shared memory, so only on a local disk; see https://sqlite.org/wal.html.
"""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from mobpack.platform.busy_store import Patience
from mobpack.platform.file_locks import FileLocks, is_busy
from mobpack.platform.network_folders import is_on_a_network
from mobpack.platform.suspending import not_suspended
from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.runs import STORE_BUSY_SECONDS
from mobpack_runtime.ports import Row

T = TypeVar("T")

SCHEMA_VERSION = 1

# Rows go in the order of writing, and `places` indexes them in batches, so that most commits touch
# one page instead of one for each stream. A read also scans the few rows past `indexed.upto`.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS streams (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, stream INTEGER NOT NULL,
                                 number INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS places (stream INTEGER, number INTEGER, row INTEGER NOT NULL,
                                   PRIMARY KEY (stream, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS indexed AS SELECT 0 AS upto;
CREATE TABLE IF NOT EXISTS documents (key TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_READ = """
SELECT * FROM (SELECT places.number, data FROM places JOIN rows ON rows.id = row
               WHERE places.stream = (SELECT id FROM streams WHERE name = :name)
               AND places.number > :after ORDER BY places.number LIMIT :most)
UNION ALL
SELECT number, data FROM rows WHERE id > (SELECT upto FROM indexed)
AND stream = (SELECT id FROM streams WHERE name = :name) AND number > :after
LIMIT :most
"""
_INDEX = "INTO places SELECT stream, number, id FROM rows WHERE id > (SELECT upto FROM indexed)"
_MARK_INDEXED = "UPDATE indexed SET upto = (SELECT coalesce(max(id), 0) FROM rows)"
_STREAMS_BETWEEN = "(SELECT id FROM streams WHERE name BETWEEN ? AND ?)"
_UNINDEXED_ROWS = 512
_ROWS_IN_ONE_STATEMENT = 16
# A sync costs less once the log has stopped growing, so start reusing it early.
_CHECKPOINT_PAGES = 100
_LAST_CHARACTER = "\U0010ffff"
_KNOWN_STREAMS = 50_000
_THREAD_WAIT_SECONDS = 0.01  # a checkpoint keeps new writers out while it waits for readers
_COMPACTING = "compacting"  # a lock, which tells writers that their wait may be long


@cache
def _append_unless_shared(rows: int) -> str:
    """Breaks a constraint, and so writes nothing, if the newest row is not the first value."""
    guarded = "(NULL, (SELECT ?2 WHERE ?1 = (SELECT max(id) FROM rows)), ?, ?)"
    return f"INSERT INTO rows VALUES {guarded}" + ", (NULL, ?, ?, ?)" * (rows - 1)


class SqliteStore:
    """Calls block the loop on purpose: a writer thread costs a third of the serial rate.

    They never wait there for another process: a call that finds the store locked tries again later.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        """Raises StoreError."""
        self.path = Path(path)
        self._locks = FileLocks(self.path.with_name(self.path.name + "-locks"))
        self._ids: dict[str, int] = {}
        self._shared = False
        self._write_queue = asyncio.Lock()  # keeps the order of the writes that have to wait
        not_suspended.install()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self.path.exists():  # closing a handle on a file in use would drop its locks
                self.path.touch(mode=0o600)
            self._db = sqlite3.connect(self.path, timeout=STORE_BUSY_SECONDS, isolation_level=None)
            with not_suspended:
                self._prepare()
        except (sqlite3.Error, OSError) as error:
            raise self._error(error) from None

    def _prepare(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            self._db.close()
            raise StoreError(
                f"{self.path} has format {version} and this mobpack reads format "
                f"{SCHEMA_VERSION}; upgrade mobpack",
                code="store_too_new",
            )
        _sync_fully(self._db)
        if is_on_a_network(self.path):
            self._leave_wal()
        elif version == 0:  # never later, for the file server sees a shared store as local
            self._switch_journal("WAL")
        if version == 0:
            self._db.executescript(_SCHEMA)
        self._db.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}")
        self._count_rows()
        self._db.execute("PRAGMA busy_timeout = 0")

    def _count_rows(self) -> None:
        self._last_row = self._newest_row()
        # Short runs would otherwise each add to the rows that every read scans.
        (indexed,) = self._db.execute("SELECT upto FROM indexed").fetchone()
        self._unindexed = self._last_row - indexed

    def _leave_wal(self) -> None:
        try:
            self._switch_journal("DELETE")
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
            self._db.close()
            raise StoreError(
                f"{self.path} is on a network file system, and another process has it open in a "
                "way that is unsafe there; end that process, or upgrade its mobpack",
                code="store_busy",
            ) from None

    def _switch_journal(self, mode: str) -> None:
        # The one statement that does not wait for another process, which may be doing the same.
        deadline = time.monotonic() + STORE_BUSY_SECONDS
        while True:
            try:
                self._db.execute(f"PRAGMA journal_mode = {mode}")
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _error(self, error: Exception) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name == "SQLITE_CONSTRAINT_PRIMARYKEY":
            return StoreError(
                f"another process wrote this mob in {self.path}", code="store_conflict"
            )
        if name == "SQLITE_FULL" or name.startswith("SQLITE_IOERR"):
            return StoreError(
                f"cannot write {self.path}: {error}. The disk may be full; what was recorded is "
                "safe, so free some space and resume",
                code="store_full",
            )
        return StoreError(f"cannot use the run store {self.path}: {error}")

    async def _patiently(self, purpose: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try again for as long as the store is locked. Raises StoreError."""
        patience = Patience(self.path, purpose, partial(self._locks.is_held, _COMPACTING))
        while True:
            try:
                return await attempt()
            except (sqlite3.Error, OSError) as error:
                if not is_busy(error):
                    raise self._error(error) from None
            await patience.pause()

    async def _query(
        self, statement: str, values: Sequence[object] | Mapping[str, object]
    ) -> list[Any]:
        """With WAL, only a process that opens or closes the log locks a reader out."""

        async def attempt() -> list[Any]:
            with not_suspended:
                return self._db.execute(statement, values).fetchall()

        return await self._patiently("read", attempt)

    async def commit(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        if not self._write_queue.locked():
            try:
                return await self._commit_now(rows, documents)
            except sqlite3.Error as error:
                if not is_busy(error):
                    raise self._error(error) from None
        async with self._write_queue:
            return await self._patiently("write", partial(self._commit_now, rows, documents))

    async def _commit_now(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        try:
            with not_suspended:
                if documents or not self._append_quickly(rows):
                    self._write(rows, documents)
        except sqlite3.Error:
            self._ids.clear()  # some may have been rolled back
            raise

    def _write(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        ids = self._ids
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            # Beside another writer, index at once: that refuses a row which both have written.
            self._shared = self._shared or self._newest_row() != self._last_row
            if self._shared:
                self._index()
            if len(ids) > _KNOWN_STREAMS:
                ids.clear()
            self._add_streams([name for name, _, _ in rows if name not in ids])
            db.executemany(
                "INSERT INTO rows VALUES (NULL, ?, ?, ?)",
                [(ids.get(name) or self._id(name), number, data) for name, number, data in rows],
            )
            self._unindexed += len(rows)
            if self._shared:
                self._index("ABORT")
            elif self._unindexed >= _UNINDEXED_ROWS:
                self._index()
            for key, value in documents.items():
                if value is None:
                    db.execute("DELETE FROM documents WHERE key = ?", (key,))
                else:
                    db.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", (key, value))
        self._last_row += len(rows)  # only now: without WAL, a reader can make the commit fail

    def _append_quickly(self, rows: Sequence[Row]) -> bool:
        """A serial turn's commit, as one statement instead of four. False if it takes more."""
        count = len(rows)
        due = self._shared or self._unindexed >= _UNINDEXED_ROWS
        if due or not 0 < count <= _ROWS_IN_ONE_STATEMENT:
            return False
        values: list[object] = [self._last_row]
        try:
            for name, number, data in rows:
                values += self._ids[name], number, data
            self._db.execute(_append_unless_shared(count), values)
        except (KeyError, sqlite3.IntegrityError):
            return False
        self._unindexed += count
        self._last_row += count
        return True

    def _newest_row(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM rows").fetchone()[0])

    def _add_streams(self, names: Sequence[str]) -> None:
        """Many at once, as a large mob starts. `_id` finds those that were there already."""
        if len(names) < _ROWS_IN_ONE_STATEMENT:
            return
        [(newest,)] = self._db.execute("SELECT coalesce(max(id), 0) FROM streams")
        self._db.executemany("INSERT OR IGNORE INTO streams (name) VALUES (?)", zip(names))
        self._ids.update(self._db.execute("SELECT name, id FROM streams WHERE id > ?", [newest]))

    def _id(self, name: str) -> int:
        added = self._db.execute("INSERT OR IGNORE INTO streams (name) VALUES (?)", [name])
        if added.rowcount and added.lastrowid:
            self._ids[name] = added.lastrowid
        else:
            [(self._ids[name],)] = self._db.execute("SELECT id FROM streams WHERE name = ?", [name])
        return self._ids[name]

    def _index(self, on_conflict: str = "IGNORE") -> None:
        """By default the first of two equal rows stands, so that no old fault blocks the store."""
        if self._db.execute(f"INSERT OR {on_conflict} {_INDEX}").rowcount:
            self._db.execute(_MARK_INDEXED)
        self._unindexed = 0

    async def read(self, stream: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        return await self._query(_READ, {"name": stream, "after": after, "most": limit})

    async def get(self, key: str) -> bytes | None:
        found = await self._query("SELECT value FROM documents WHERE key = ?", [key])
        return found[0][0] if found else None

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        return await self._query(
            "SELECT key, value FROM documents WHERE key BETWEEN ? AND ? ORDER BY key",
            _bounds(prefix),
        )

    async def folders(self, prefix: str) -> list[str]:
        found = await self._query(
            "SELECT name FROM streams WHERE name BETWEEN ? AND ?", _bounds(prefix)
        )
        return sorted({name.removeprefix(prefix).partition("/")[0] for (name,) in found})

    async def erase(self, *prefixes: str, compact: bool = True) -> None:
        async with self._write_queue:
            self._ids.clear()
            await self._in_thread("write", partial(_delete, prefixes=prefixes))
            await self._patiently("read", self._recount)
        if not compact:
            return
        release = await self.lock(_COMPACTING)
        try:
            async with self._write_queue:
                await self._in_thread("compact", _rewrite)
            await self._in_thread("compact", _empty_log)
        finally:
            if release is not None:
                release()
        await self._patiently("tidy", partial(asyncio.to_thread, self._locks.remove_unheld))

    async def _recount(self) -> None:
        self._count_rows()

    async def _in_thread(self, purpose: str, work: Callable[[sqlite3.Connection], None]) -> None:
        """For what takes long. It gets a connection of its own, so that reads go on."""

        def attempt() -> None:
            db = sqlite3.connect(self.path, timeout=_THREAD_WAIT_SECONDS, isolation_level=None)
            with not_suspended, closing(db):
                _sync_fully(db)
                work(db)

        await self._patiently(purpose, partial(asyncio.to_thread, attempt))

    async def lock(self, name: str) -> Callable[[], None] | None:
        self._ids.clear()  # the last holder may have erased streams
        try:
            return self._locks.take(name)
        except (sqlite3.Error, OSError) as error:
            raise self._error(error) from None

    async def is_locked(self, name: str) -> bool:
        try:
            return self._locks.is_held(name)
        except sqlite3.Error as error:
            raise self._error(error) from None

    async def close(self) -> None:
        with not_suspended:  # the last to close locks readers out while it empties the log
            self._db.close()


def _bounds(prefix: str) -> tuple[str, str]:
    return prefix, prefix + _LAST_CHARACTER


def _sync_fully(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = EXTRA")  # FULL, and without WAL the folder is synced too
    db.execute("PRAGMA fullfsync = ON")  # on macOS a plain sync stops at the drive's cache


def _delete(db: sqlite3.Connection, prefixes: Sequence[str]) -> None:
    spans = [_bounds(prefix) for prefix in prefixes]
    places = f"FROM places WHERE stream IN {_STREAMS_BETWEEN}"
    with db:
        db.execute("BEGIN IMMEDIATE")
        db.execute(f"INSERT OR IGNORE {_INDEX}")
        db.executemany(f"DELETE FROM rows WHERE id IN (SELECT row {places})", spans)
        db.executemany(f"DELETE {places}", spans)
        db.execute(_MARK_INDEXED)  # the highest ids may be used again
        db.executemany("DELETE FROM streams WHERE name BETWEEN ? AND ?", spans)
        db.executemany("DELETE FROM documents WHERE key BETWEEN ? AND ?", spans)


def _rewrite(db: sqlite3.Connection) -> None:
    """`secure_delete` is not enough: it misses older deletions, and rows that a page once held."""
    with db:
        # Of two equal rows only one is indexed, so `_delete` has not found the other.
        db.execute("BEGIN IMMEDIATE")
        db.execute("DELETE FROM rows WHERE stream NOT IN (SELECT id FROM streams)")
        db.execute("UPDATE indexed SET upto = min(upto, (SELECT coalesce(max(id), 0) FROM rows))")
    db.execute("VACUUM")


def _empty_log(db: sqlite3.Connection) -> None:
    is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:  # the pragma says so in its result, where a statement would raise
        error = sqlite3.OperationalError("the log is in use")
        error.sqlite_errorcode = sqlite3.SQLITE_BUSY
        raise error

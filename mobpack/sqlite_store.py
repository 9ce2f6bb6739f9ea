"""The `Store` port on SQLite: WAL, synced at every commit, shared between processes."""

import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.runs import STORE_BUSY_SECONDS
from mobpack_runtime.ports import Row

SCHEMA_VERSION = 1

# Rows go in a plain table, in the order of writing, so that a commit touches few pages. They name
# their stream by id, which keeps the index small.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS streams (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE IF NOT EXISTS rows (stream INTEGER NOT NULL, number INTEGER NOT NULL,
                                 data BLOB NOT NULL, UNIQUE (stream, number));
CREATE TABLE IF NOT EXISTS documents (key TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_ADD_STREAM = "INSERT OR IGNORE INTO streams (name) VALUES (?)"
_ADD_ROW = "INSERT INTO rows VALUES ((SELECT id FROM streams WHERE name = ?), ?, ?)"
_LAST_CHARACTER = "\U0010ffff"
_KNOWN_STREAMS = 50_000


class SqliteStore:
    """Calls block the loop on purpose: a writer thread costs a third of the serial rate."""

    def __init__(self, path: str | PathLike[str]) -> None:
        """Raises StoreError."""
        self.path = Path(path)
        self._known: set[str] = set()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self.path.exists():  # closing a handle on a file in use would drop its locks
                self.path.touch(mode=0o600)
            self._db = sqlite3.connect(self.path, timeout=STORE_BUSY_SECONDS, isolation_level=None)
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
        self._db.execute("PRAGMA synchronous = FULL")
        if version == 0:
            self._switch_to_wal()
            self._db.executescript(_SCHEMA)

    def _switch_to_wal(self) -> None:
        # The one statement that does not wait for another process, which may be doing the same.
        deadline = time.monotonic() + STORE_BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _error(self, error: Exception) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name == "SQLITE_FULL" or name.startswith("SQLITE_IOERR"):
            return StoreError(
                f"cannot write {self.path}: {error}. The disk may be full; what was recorded is "
                "safe, so free some space and resume",
                code="store_full",
            )
        return StoreError(f"cannot use the run store {self.path}: {error}")

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._error(error) from None

    async def commit(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        db, known = self._db, self._known
        if len(known) > _KNOWN_STREAMS:
            known.clear()
        new = [(row[0],) for row in rows if row[0] not in known]
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                if new:
                    db.executemany(_ADD_STREAM, new)
                db.executemany(_ADD_ROW, rows)
                for key, value in documents.items():
                    if value is None:
                        db.execute("DELETE FROM documents WHERE key = ?", (key,))
                    else:
                        db.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", (key, value))
        except sqlite3.Error as error:
            raise self._error(error) from None
        if new:
            known.update([name for (name,) in new])

    async def read(self, stream: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        return self._query(
            "SELECT number, data FROM rows WHERE stream = (SELECT id FROM streams WHERE name = ?)"
            " AND number > ? ORDER BY number LIMIT ?",
            stream,
            after,
            limit,
        )

    async def get(self, key: str) -> bytes | None:
        found = self._query("SELECT value FROM documents WHERE key = ?", key)
        return found[0][0] if found else None

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        return self._query(
            "SELECT key, value FROM documents WHERE key BETWEEN ? AND ? ORDER BY key",
            prefix,
            prefix + _LAST_CHARACTER,
        )

    async def erase(self, prefix: str) -> None:
        bounds = prefix, prefix + _LAST_CHARACTER
        self._known.clear()
        try:
            with self._db as db:
                db.execute("BEGIN IMMEDIATE")
                db.execute(
                    "DELETE FROM rows WHERE stream IN"
                    " (SELECT id FROM streams WHERE name BETWEEN ? AND ?)",
                    bounds,
                )
                db.execute("DELETE FROM streams WHERE name BETWEEN ? AND ?", bounds)
                db.execute("DELETE FROM documents WHERE key BETWEEN ? AND ?", bounds)
        except sqlite3.Error as error:
            raise self._error(error) from None

    async def lock(self, name: str) -> Callable[[], None] | None:
        """An open transaction on an empty database: a lock that works on every system."""
        import hashlib

        self._known.clear()  # the last holder may have erased streams
        folder = self.path.with_name(self.path.name + "-locks")
        try:
            folder.mkdir(exist_ok=True, mode=0o700)
            # A hash, because names may differ only by case.
            file = folder / hashlib.sha256(name.encode()).hexdigest()[:32]
            holder = sqlite3.connect(file, timeout=0, isolation_level=None)
        except (sqlite3.Error, OSError) as error:
            raise self._error(error) from None
        try:
            holder.execute("PRAGMA journal_mode = OFF")
            holder.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            holder.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return None
            raise self._error(error) from None
        return holder.close

    async def close(self) -> None:
        self._db.close()

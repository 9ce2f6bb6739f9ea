"""Locks between processes that end with their holder, on every system.

Each is an open transaction on an empty SQLite database. Asking whether such a database is locked
locks it for an instant, so the holder also keeps a second one, its flag, for others to ask.
"""

import hashlib
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

_FLAG_SECONDS = 1.0  # for someone who asks just as the flag goes up


def is_busy(error: sqlite3.Error) -> bool:
    """Python gives the extended code, such as SQLITE_BUSY_RECOVERY."""
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


class FileLocks:
    """Methods raise sqlite3.Error and OSError."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take(self, name: str) -> Callable[[], None] | None:
        """Return the lock's release, or None if it is held."""
        self._folder.mkdir(exist_ok=True, mode=0o700)
        flag = self._flag(name)
        with ExitStack() as held:
            if not _hold(self._file(name), held, seconds=0):
                return None
            _remove(flag)  # a new file, which nobody who asked earlier can have open
            held.callback(_remove, flag)
            _hold(flag, held, seconds=_FLAG_SECONDS)
            return held.pop_all().close

    def is_held(self, name: str) -> bool:
        address = f"{self._flag(name).absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=0)) as flag:
                flag.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN:
                return False
            if is_busy(error):
                return True
            raise
        return False

    def _file(self, name: str) -> Path:
        # A hash, because names may differ only by case.
        return self._folder / hashlib.sha256(name.encode()).hexdigest()[:32]

    def _flag(self, name: str) -> Path:
        return self._file(name).with_suffix(".held")


def _hold(file: Path, until: ExitStack, *, seconds: float) -> bool:
    database = sqlite3.connect(file, timeout=seconds, isolation_level=None)
    until.callback(database.close)
    try:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if is_busy(error):
            return False
        raise
    return True


def _remove(file: Path) -> None:
    with suppress(OSError):  # Windows refuses while anyone has it open
        file.unlink()

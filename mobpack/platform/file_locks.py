"""Locks between processes that end with their holder, on every system.

Each is an open transaction on an empty SQLite database. Asking whether such a database is locked
locks it for an instant, so the holder also keeps a second one, its flag, for others to ask.

A holder removes both files before it lets go. So a taker checks, once it has the lock, that the
file that it locked is still the one of that name.
"""

import hashlib
import os
import re
import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

_FLAG_SECONDS = 1.0  # for someone who asks just as the flag goes up
_FLAG_SUFFIX = ".held"

# Closing any handle on a file drops the process's locks on it, so a second taker here must be
# turned away before it opens one. The process id is for a child that was forked.
_taken_here: set[tuple[int, Path]] = set()
_taking = threading.Lock()


def is_busy(error: Exception) -> bool:
    """Python gives the extended code, such as SQLITE_BUSY_RECOVERY."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class FileLocks:
    """Methods raise sqlite3.Error and OSError."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def take(self, name: str) -> Callable[[], None] | None:
        """Return the lock's release, or None if it is held."""
        self._folder.mkdir(exist_ok=True, mode=0o700)
        flag = self._flag(name)
        with ExitStack() as held:
            if not _own(self._file(name), held):
                return None
            _remove(flag)  # a new file, which nobody who asked earlier can have open
            held.callback(_remove, flag)
            _hold(flag, held, seconds=_FLAG_SECONDS)
            return held.pop_all().close

    def remove_unheld(self) -> None:
        """Remove the files that killed processes have left."""
        for file in {path.with_suffix("") for path in self._folder.glob("[0-9a-f]*")}:
            with ExitStack() as held:
                if _own(file, held):
                    _remove(file.with_suffix(_FLAG_SUFFIX))

    def is_held(self, name: str) -> bool:
        # SQLite takes the server of a Windows share only as a part of the path.
        address = re.sub("^file://(?!/)", "file:////", f"{self._flag(name).as_uri()}?mode=ro")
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
        return self._file(name).with_suffix(_FLAG_SUFFIX)


def _own(file: Path, until: ExitStack) -> bool:
    """Lock `file`, and remove it as `until` ends. False if it is held."""
    claim = os.getpid(), file
    with _taking:
        if claim in _taken_here:
            return False
        _taken_here.add(claim)
    until.callback(_taken_here.discard, claim)
    if os.name == "nt":  # which removes a file only when nobody has it open
        until.callback(_remove, file)
        return _hold(file, until, seconds=0)
    while True:
        with ExitStack() as attempt:
            # While this is open, no later file of the name can get the same inode.
            handle = os.open(file, os.O_RDONLY | os.O_CREAT, 0o600)
            attempt.callback(os.close, handle)
            try:
                if not _hold(file, attempt, seconds=0):
                    return False
            except sqlite3.Error:
                if is_still_at(file, handle):
                    raise
            if is_still_at(file, handle):
                attempt.callback(_remove, file)
                until.push(attempt.pop_all())
                return True


def is_still_at(path: Path, handle: int) -> bool:
    try:
        return os.path.samestat(os.fstat(handle), path.stat())
    except FileNotFoundError:
        return False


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

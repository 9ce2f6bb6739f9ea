"""The folder `out/`, which is this interpreter's own copy of a run's outputs.

Only this side opens anything in it, so no link or name there can reach further than the tool can.
"""

import binascii
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .watching import Watch

_OUT = "out"
_Stamp = tuple[int, ...]
_Found = dict[str, os.stat_result]
_MOST_SCANNED = 50  # files; more are watched, where the system can
_MILLISECOND = 1_000_000
_COARSEST_TICK = 2_000 * _MILLISECOND  # of any file system's clock


class Outputs:
    """Paths start with `out/`. Methods raise OSError."""

    def __init__(self, root: Path, most_scanned: int = _MOST_SCANNED) -> None:
        self._root = root
        self._most_scanned = most_scanned
        self._watch: Watch | None = None
        self._past = time.time_ns() - _COARSEST_TICK
        self._known: dict[str, _Stamp] = {}
        self.changes()  # what a pack has there itself is no output

    def place(self, pieces: list[tuple[str, int, str | None]]) -> None:
        for path, offset, piece in pieces:
            file = self._root / path
            if piece is None:
                self._known.pop(path, None)
                self._remove(file)
                continue
            if file.is_dir():
                shutil.rmtree(file)
            file.parent.mkdir(parents=True, exist_ok=True)
            if not offset:
                file.unlink(missing_ok=True)  # it may be read-only
            with file.open("ab") as opened:
                opened.write(binascii.a2b_base64(piece))
            self._remember(path)

    def fetch(self, path: str, offset: int, size: int) -> str:
        with (self._root / path).open("rb") as file:
            if _stamp(os.fstat(file.fileno())) != self._known.get(path):
                raise OSError(f"{path} changed after the call had returned; finish it first")
            file.seek(offset)
            return binascii.b2a_base64(file.read(size), newline=False).decode()

    def changes(self) -> dict[str, int | None]:
        """The size of each file that has changed since the last look, or None if it is gone."""
        suspects, found = self._look_at_touched() or self._look_at_all()
        gone = (path for path in suspects - found.keys() if path in self._known)
        changed: dict[str, int | None] = dict.fromkeys(gone)
        for path, status in found.items():
            if _stamp(status) != self._known.get(path):
                _check_plain(path, status)
                changed[path] = status.st_size
        for path, size in changed.items():
            if size is None:
                del self._known[path]
            else:
                self._remember(path)
        return changed

    def is_disturbed(self) -> bool:
        try:
            return bool(self.changes())
        except (OSError, RecursionError):
            return True

    def close(self) -> None:
        if self._watch is not None:
            self._watch.close()
            self._watch = None

    def _look_at_all(self) -> tuple[set[str], _Found]:
        self.close()
        if sys.platform == "linux" and len(self._known) >= self._most_scanned:
            with suppress(ImportError, OSError):
                from .watching import Watch

                self._watch = Watch(self._root)
        return set(self._known), dict(self._files_in(_OUT))

    def _look_at_touched(self) -> tuple[set[str], _Found] | None:
        touched = self._watch.touched() if self._watch else None
        if touched is None or _OUT in touched:
            return None
        found: _Found = {}
        for path in touched:
            with suppress(FileNotFoundError, NotADirectoryError):
                status = os.lstat(self._root / path)
                if stat.S_ISDIR(status.st_mode):
                    found.update(self._files_in(path))
                else:
                    found[path] = status
        return touched, found

    def _remember(self, path: str) -> None:
        """A time of its own in the past makes even a write within one tick of the clock show."""
        self._past -= _MILLISECOND
        file = self._root / path
        os.utime(file, ns=(self._past, self._past))
        self._known[path] = _stamp(file.lstat())

    def _remove(self, file: Path) -> None:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            file.unlink()

    def _files_in(self, path: str) -> Iterator[tuple[str, os.stat_result]]:
        folder = self._root / path
        if path == _OUT and not os.path.lexists(folder):
            with suppress(OSError):  # a tool may not need its folder
                folder.mkdir()
            self.close()
            return
        if folder.is_symlink():
            raise _not_plain(path)
        if self._watch is not None:
            try:
                self._watch.add(path)
            except OSError:
                self.close()
        with os.scandir(folder) as entries:
            listed = list(entries)
        for entry in listed:
            if entry.is_dir(follow_symlinks=False):
                yield from self._files_in(f"{path}/{entry.name}")
            else:  # on Windows, an entry's own status lacks the file's number
                yield f"{path}/{entry.name}", os.lstat(entry.path)


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _check_plain(path: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        raise _not_plain(path)
    if path.encode(errors="replace").decode() != path:
        raise OSError(f"the name {path!a} is not valid Unicode; choose another")


def _not_plain(path: str) -> OSError:
    return OSError(f"{path} is a link or a special file, which a run cannot keep; write a copy")

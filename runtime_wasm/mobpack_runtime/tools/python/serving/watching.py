"""Linux's inotify, which tells what changed in a folder without a look at each file."""

import ctypes
import os
import struct
from pathlib import Path

_EVENT = struct.Struct("iIII")  # watch, mask, cookie, and the length of the name that follows
_IN_CHANGES = 0xFCE  # MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE and *_SELF
_IN_LOSES_TRACK = 0x6800  # MOVE_SELF, UNMOUNT and Q_OVERFLOW
_IN_IGNORED = 0x8000
_IN_MOVED_FOLDER = 0x4000_0040  # ISDIR and MOVED_FROM
_READ_BYTES = 1 << 16


class Watch:
    """Methods raise OSError, as when the user's share of watches is used up."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._queue = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._folders: dict[int, str] = {}

    def add(self, folder: str) -> None:
        path = os.fsencode(self._root / folder)
        self._folders[_checked(self._libc.inotify_add_watch(self._queue, path, _IN_CHANGES))] = (
            folder
        )

    def touched(self) -> set[str] | None:
        """The paths since the last call. None if it has lost track of them."""
        paths = set()
        while events := self._read():
            at = 0
            while at < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, at)
                at += _EVENT.size + length
                if mask & _IN_LOSES_TRACK or mask & _IN_MOVED_FOLDER == _IN_MOVED_FOLDER:
                    return None
                if mask & _IN_IGNORED:  # the folder is gone
                    paths.add(self._folders.pop(watch))
                elif name := os.fsdecode(events[at - length : at].rstrip(b"\0")):
                    paths.add(f"{self._folders[watch]}/{name}")
        return paths

    def close(self) -> None:
        os.close(self._queue)

    def _read(self) -> bytes:
        try:
            return os.read(self._queue, _READ_BYTES)
        except BlockingIOError:
            return b""


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

"""Folders that processes say they are using, so that tidying leaves them alone."""

import os
import shutil
import sys
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mobpack.platform.atomic import temporary_beside

if sys.platform == "win32":  # which renames no folder that holds an open file

    def _share(folder: Path) -> int:
        return os.open(folder / ".in-use", os.O_RDONLY | os.O_CREAT)

    def _monopolise(folder: Path, until: ExitStack) -> None:
        pass

else:
    import fcntl

    def _share(folder: Path) -> int:
        with ExitStack() as failure:
            handle = os.open(folder, os.O_RDONLY)
            failure.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_SH)
            if not os.path.samestat(os.fstat(handle), folder.stat()):
                raise FileNotFoundError(f"{folder} was removed just now")
            failure.pop_all()
        return handle

    def _monopolise(folder: Path, until: ExitStack) -> None:
        handle = os.open(folder, os.O_RDONLY)
        until.callback(os.close, handle)
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)


class FolderUse:
    """Lasts until `close`, or the end of the process. It also dates the folder's last use."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError, such as FileNotFoundError."""
        self.folder = folder
        handle = _share(folder)
        self.close = weakref.finalize(self, os.close, handle)
        self._status = folder.stat()
        with suppress(OSError):  # a read-only cache still serves
            os.utime(folder)

    @classmethod
    def creating(cls, folder: Path) -> "FolderUse":
        while True:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with suppress(FileNotFoundError):
                return cls(folder)

    def is_intact(self) -> bool:
        """False if something else, such as the system's cleaner, has removed the folder."""
        return self.folder.is_dir() and os.path.samestat(self._status, self.folder.stat())


@contextmanager
def unused(folder: Path) -> Iterator[bool]:
    """Whether nobody uses the folder. If so, nobody can begin to during the block."""
    with ExitStack() as stack:
        try:
            _monopolise(folder, stack)
        except OSError:
            yield False
        else:
            yield True


def remove_whole(path: Path) -> int:
    """Remove a file or folder so that nobody finds a part of it. Return the bytes freed."""
    try:
        doomed = path.rename(temporary_beside(path))
    except OSError:  # it is gone, in use on Windows, or not this user's
        return 0
    if doomed.is_symlink() or not doomed.is_dir():
        size = doomed.lstat().st_size
        doomed.unlink()
        return size
    statuses = [file.lstat() for file in doomed.rglob("*") if file.is_file()]
    shutil.rmtree(doomed, ignore_errors=True)
    links = Counter(status.st_ino for status in statuses)
    gone = {each.st_ino: each.st_size for each in statuses if links[each.st_ino] >= each.st_nlink}
    return sum(gone.values())

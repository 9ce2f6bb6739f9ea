"""Writes that leave the old file or the new one, never a part of either."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mobpack_signing.errors import InputError

TEMPORARY_SUFFIX = ".mobpack-tmp"


def temporary_beside(path: Path) -> Path:
    """An unused name on the same file system, which a build would not pack."""
    return path.with_name(f".{path.name[:40]}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")


def replace(new: Path, old: Path) -> None:
    """Even while `open_replaceable` has the old one open. Raises OSError."""
    try:
        new.replace(old)
    except PermissionError:
        if sys.platform != "win32" or not old.is_file() or not os.access(old, os.W_OK):
            raise
        # Windows replaces no open file, but it renames one, and deletes it once it is closed.
        aside = old.rename(temporary_beside(old))
        try:
            new.replace(old)
        except BaseException:
            aside.rename(old)
            raise
        with suppress(OSError):
            aside.unlink()


@contextmanager
def atomic_file(path: Path, *, sync: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """A new file, open for reading too, that replaces `path` if the block succeeds.

    Without `sync` it is safe from a killed process but not from a power cut, which is enough
    for what can be made again. A `private` file is for its owner alone; any other keeps the mode
    of the one that it replaces. Raises InputError if `path` is a folder or a device.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(target)
    mode = 0o600 if private else 0o666
    try:
        with open(temporary, "x+b", opener=partial(os.open, mode=mode)) as file:
            if not private:
                with suppress(FileNotFoundError):
                    temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError) and error.filename == str(temporary):
            error.filename = str(path)
        raise


def write_atomically(path: Path, data: bytes) -> None:
    with atomic_file(path) as file:
        file.write(data)

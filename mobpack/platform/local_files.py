"""The user's own files, on their way into a run."""

import asyncio
import stat
from collections.abc import AsyncIterator
from os import PathLike
from pathlib import Path

from mobpack_runtime.errors import InputError
from mobpack_runtime.files.contents import too_large
from mobpack_runtime.files.sources import NewFile
from mobpack_runtime.limits import files as limits


def _unreadable(path: Path, cause: str | None) -> InputError:
    return InputError(f"cannot read {path}: {cause}", code="file_unreadable", file=str(path))


def read_path(path: str | PathLike[str]) -> NewFile:
    """A pipe will do too. Raises InputError, now or as the file is read."""
    path = Path(path)
    try:
        found = path.stat()
    except OSError as error:
        raise _unreadable(path, error.strerror) from None
    except ValueError:
        raise _unreadable(path, "that is no path") from None
    if stat.S_ISDIR(found.st_mode):
        raise _unreadable(path, "it is a folder; name each file in it")
    if found.st_size > limits.MAX_FILE_BYTES:
        raise too_large(str(path))
    return NewFile(path.name, _pieces(path))


async def _pieces(path: Path) -> AsyncIterator[bytes]:
    try:
        with await asyncio.to_thread(path.open, "rb", buffering=0) as file:
            while piece := await asyncio.to_thread(file.read, limits.PIECE_BYTES):
                yield piece
    except OSError as error:
        raise _unreadable(path, error.strerror) from None

"""What CPython supplies to the pack reader."""

import os
import threading
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from mobpack.platform.replaceable import open_replaceable
from mobpack.platform.zstd import zstd
from mobpack_runtime.pack import ByteSource, UnverifiedPack, VerifiedPack
from mobpack_runtime.pack.body import Container
from mobpack_runtime.pack.framed import FramedArchive
from mobpack_signing.errors import RefusedError

T = TypeVar("T")


class FileSource:
    """Holds its file open, so that replacing or deleting the file does not disturb a run."""

    def __init__(self, file: BinaryIO, path: Path | None = None) -> None:
        self.path = path
        self.size = file.seek(0, os.SEEK_END)
        self.file = file
        self._lock = threading.Lock()

    @classmethod
    def open(cls, path: Path) -> "FileSource":
        return cls(open_replaceable(path), path)

    def stat(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    async def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            return self.file.read(length)

    def close(self) -> None:
        self.file.close()


class NativePlatform:
    def decompress(self, frame: bytes, size: int) -> bytes:
        decompressor = zstd.ZstdDecompressor()
        try:
            data = decompressor.decompress(frame, size + 1)
        except zstd.ZstdError as error:
            raise ValueError(str(error)) from None
        if not decompressor.eof or len(data) > size:
            raise ValueError("the frame is cut short or too long")
        return data

    async def verify_signature(self, public_key: bytes, signature: bytes, message: bytes) -> bool:
        from mobpack_signing.keys import signature_holds

        return signature_holds(public_key, signature, message)


def complete(reading: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that only reads local packs, which never waits.

    Unlike asyncio.run, this works inside a running loop, such as a notebook's, and saves the
    import.
    """
    try:
        reading.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    reading.close()
    raise RuntimeError("reading a local pack tried to wait")


def archive_of(source: ByteSource) -> FramedArchive:
    """Where a pack's frames lie, with no check of who made it. Raises RefusedError."""
    return complete(FramedArchive.open(Container(source), NativePlatform()))


Pack = TypeVar("Pack", VerifiedPack, UnverifiedPack)
# Opens a source, given whether it was just packed from a folder.
Opener = Callable[[FileSource, bool], Pack]


def open_source(
    source: FileSource, label: object, opener: Opener[Pack], from_folder: bool = False
) -> Pack:
    """On failure the source is closed, and a refusal names `label`."""
    try:
        return opener(source, from_folder)
    except BaseException as error:
        source.close()
        if isinstance(error, RefusedError):
            error.args = (f"{label}: {error}",)
        raise

"""What CPython supplies to the pack reader."""

import os
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import zstandard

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
        return cls(path.open("rb"), path)

    def stat(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    async def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            return self.file.read(length)

    def close(self) -> None:
        self.file.close()


class NativePlatform:
    def __init__(self) -> None:
        self._zstd = zstandard.ZstdDecompressor()

    def decompress(self, frame: bytes, size: int) -> bytes:
        try:
            return self._zstd.decompress(frame, max_output_size=size)
        except zstandard.ZstdError as error:
            raise ValueError(str(error)) from None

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

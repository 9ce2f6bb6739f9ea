"""Where the contents of files are kept."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection
from typing import BinaryIO, Protocol, TypeVar

from mobpack_runtime.errors import MobpackError

T = TypeVar("T")


class FileStoreError(MobpackError):
    """Contents could not be read or written. Unlike a StoreError, it leaves the journal usable."""

    code = "file_store_error"


def content_is_gone(sha256: str) -> FileStoreError:
    return FileStoreError(f"the store has lost the file {sha256[:12]}", code="file_gone")


class FileStore(Protocol):
    """Contents by their SHA-256. Methods raise FileStoreError.

    Each lies in a home, which is a root mob's id or an upload's. Homes share nothing that erasing
    one could take from another.
    """

    async def put(self, home: str, pieces: AsyncIterable[bytes]) -> str:
        """Store a content durably and return its hash. If this fails, nothing of it stays."""

    async def has(self, home: str, sha256: str) -> bool: ...

    def read(self, home: str, sha256: str, start: int = 0) -> AsyncGenerator[bytes, None]:
        """The bytes from `start` on, in pieces of at most PIECE_BYTES."""

    async def parse(self, home: str, sha256: str, reader: Callable[[BinaryIO], T]) -> T:
        """Call `reader` with a seekable file, off the event loop if the platform has threads."""

    def local_path(self, home: str, sha256: str) -> str | None:
        """None unless contents are real files."""

    async def copy(self, sha256: str, *, source: str, target: str) -> None:
        """From one home to another, durably."""

    async def keep_only(self, home: str, wanted: Collection[str]) -> None:
        """Also drops what a crash left half written. Nothing may be writing to the home."""

    async def erase(self, home: str) -> int:
        """Returns the bytes that this gave back outside the `Store`."""

    async def homes(self) -> list[str]: ...

"""What the two containers have in common: files with known hashes, somewhere in a tar stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256

from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack.body import Body
from mobpack_runtime.pack.errors import FrameError, PackError, damaged
from mobpack_runtime.pack.index import FileEntry
from mobpack_signing.digest import is_executable
from mobpack_signing.ed25519 import SignatureCheck
from mobpack_signing.trust import Claim

Write = Callable[[memoryview], object]


def check_expansion(packed: int, unpacked: int) -> None:
    """Raises PackError for a decompression bomb."""
    if unpacked > limits.FREE_EXPANSION_BYTES + limits.MAX_EXPANSION_RATIO * packed:
        raise PackError(
            f"the pack expands to over {limits.MAX_EXPANSION_RATIO} times its size, as a "
            "decompression bomb does. That is accepted only in mobpack's own format, signed by "
            "a trusted key.",
            code="too_large",
        )


class Archive(ABC):
    """Every method may raise PackError."""

    format: str
    identity: tuple[str, str] | None = None  # name and version, if the container states them

    def __init__(self, body: Body, files: Iterable[FileEntry], digest: str) -> None:
        self.body = body
        self.files = {entry.path: entry for entry in files}
        self.digest = digest

    @abstractmethod
    async def claims(self, check: SignatureCheck) -> list[Claim]: ...

    @abstractmethod
    async def check_start(self) -> None:
        """Check the files that a run reads first."""

    @abstractmethod
    async def check_all(self, writer: Callable[[FileEntry], Write] | None = None) -> None:
        """Check every byte, giving each file to `writer(entry)` on the way, before its check."""

    async def stream(self, entry: FileEntry, write: Write | None) -> None:
        """What `write` got may be used only once this returns."""
        hasher = sha256()
        start = b""
        got = 0
        with suppress(FrameError):  # the file then fails its check, which names it
            async for piece in self.body.pieces(entry.offset, entry.offset + entry.size):
                hasher.update(piece)
                start += piece[: 2 - len(start)]
                got += len(piece)
                if write:
                    write(piece)
        is_same = got == entry.size and hasher.hexdigest() == entry.sha256
        if not is_same or is_executable(entry.path, start) != entry.exec:
            raise damaged(f"{entry.path} does not match its hash")

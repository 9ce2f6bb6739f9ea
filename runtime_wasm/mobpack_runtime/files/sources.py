"""Files on their way in."""

from collections.abc import AsyncIterable, AsyncIterator, Mapping, Sequence
from os import PathLike
from typing import Self

from msgspec import Struct

from mobpack_runtime.limits.files import PIECE_BYTES


class NewFile(Struct, frozen=True):
    """A file that is read once, as a run takes it. Any name will do; it is made safe."""

    name: str
    pieces: AsyncIterable[bytes]

    @classmethod
    def of(cls, name: str, content: bytes | str) -> Self:
        return cls(name, pieces_of(content.encode() if isinstance(content, str) else content))


class Upload(Struct, frozen=True):
    """A file that is stored already, and waits for a run. Whoever knows its id can use it, once."""

    upload_id: str
    name: str
    size: int
    media_type: str
    sha256: str


# A path is for the program's own use, so nothing from outside may arrive here as one.
FileSource = NewFile | Upload | str | PathLike[str]
FileInputs = Mapping[str, FileSource | Sequence[FileSource]]


async def pieces_of(content: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(content), PIECE_BYTES):
        yield content[start : start + PIECE_BYTES]


async def even_pieces(pieces: AsyncIterable[bytes], size: int) -> AsyncIterator[bytes]:
    """Each has `size` bytes but the last, which is shorter and may be empty."""
    held = bytearray()
    async for piece in pieces:
        held += piece
        while len(held) >= size:
            yield bytes(held[:size])
            del held[:size]
    yield bytes(held)


async def joined(pieces: AsyncIterable[bytes]) -> bytes:
    return b"".join([piece async for piece in pieces])

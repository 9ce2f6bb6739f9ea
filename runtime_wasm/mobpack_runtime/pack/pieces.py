"""A pack that is stored as pieces, each named by its content, so that versions can share them.

A list of pieces is not signed. It only says where bytes are, and the verifier checks those bytes
as it does a file's.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256
from itertools import accumulate
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.errors import PackError, damaged
from mobpack_runtime.pack.framed import ZSTD_MAGIC
from mobpack_runtime.pack.index import INDEX_PATH, FileEntry, Index
from mobpack_runtime.pack.ports import PackPlatform

PIECES_FORMAT = 1

_NAME_CHARS = 20
_RAW_BLOCK_BYTES = 128 << 10
_PLAIN_HEADER = ZSTD_MAGIC + b"\x80\x38"  # a size of four bytes follows; the window is 128 KiB


class Piece(Struct, frozen=True, array_like=True, gc=False):
    name: Annotated[str, Meta(pattern=r"\A[0-9a-f]{20}\Z")]
    size: Annotated[int, Meta(gt=0, le=limits.MAX_PIECE_BYTES)]


class PieceList(Struct, kw_only=True):
    """One after the other, `pieces` are the pack, or with `index_parts` all but its index frame.

    Each of `index_parts` is a zstd frame, and its size is that of its content. The first holds the
    index without its files. The others hold the files, with each offset counted from the end of
    the file before, so that a part stays the same when files before it change.
    """

    mobpack_pieces: int = PIECES_FORMAT
    pieces: list[Piece]
    first: Annotated[int, Meta(ge=0)]  # how many pieces it takes to open the pack
    index_parts: list[Piece] = []

    def names(self) -> list[str]:
        return [piece.name for piece in (*self.index_parts, *self.pieces)]


class _Versioned(Struct):
    mobpack_pieces: int


Load = Callable[[str], Awaitable[bytes]]


def piece_name(data: bytes) -> str:
    return sha256(data).hexdigest()[:_NAME_CHARS]


def parse_piece_list(data: bytes) -> PieceList:
    """Raises PackError."""
    try:
        if msgspec.json.decode(data, type=_Versioned).mobpack_pieces != PIECES_FORMAT:
            raise PackError("a newer mobpack stored this pack. Upgrade it.", code="newer_format")
        listed = msgspec.json.decode(data, type=PieceList)
    except (ValueError, RecursionError):
        raise damaged("its list of pieces is malformed") from None
    index_bytes = sum(part.size for part in listed.index_parts)
    first_bytes = sum(piece.size for piece in listed.pieces[: listed.first])
    if max(index_bytes, first_bytes) > 2 * limits.MAX_INDEX_BYTES:
        raise damaged("its list of pieces is past a limit")
    return listed


def joined_index(parts: Sequence[bytes]) -> bytes:
    """The index's JSON, from the contents of its parts. Raises ValueError."""
    files = []
    end = 0
    for part in parts[1:]:
        for entry in msgspec.json.decode(part, type=list[FileEntry]):
            files.append(structs.replace(entry, offset=end + entry.offset))
            end += entry.offset + entry.size
    index = msgspec.json.decode(parts[0], type=Index)
    return msgspec.json.encode(structs.replace(index, files=files))


def _plain_frame(content: bytes) -> bytes:
    """A zstd frame of uncompressed blocks (RFC 8878, 3.1.1.2)."""
    frame = [_PLAIN_HEADER, len(content).to_bytes(4, "little")]
    for start in range(0, len(content), _RAW_BLOCK_BYTES):
        block = content[start : start + _RAW_BLOCK_BYTES]
        is_last = start + len(block) == len(content)
        frame += [(len(block) << 3 | is_last).to_bytes(3, "little"), block]
    return b"".join(frame)


class PiecesSource:
    """Loads the pieces of one read side by side, as each may be a request."""

    @classmethod
    async def open(cls, listed: PieceList, load: Load, platform: PackPlatform) -> "PiecesSource":
        """Raises PackError, and what `load` does."""
        if not listed.index_parts:
            return cls(listed, load, b"")
        frames = await asyncio.gather(*(load(part.name) for part in listed.index_parts))
        sizes = [part.size for part in listed.index_parts]
        try:
            index = joined_index(list(map(platform.decompress, frames, sizes)))
        except (ValueError, RecursionError, OverflowError):
            raise damaged("a part of its index is malformed") from None
        return cls(listed, load, _plain_frame(tar.member(INDEX_PATH, index)))

    def __init__(self, listed: PieceList, load: Load, index_frame: bytes) -> None:
        self.listed = listed
        self._load = load
        self._index_frame = index_frame
        sizes = (piece.size for piece in listed.pieces)
        self._starts = list(accumulate(sizes, initial=len(index_frame)))
        self.size = self._starts[-1]
        self.start_size = self._starts[: listed.first + 1][-1]

    async def read(self, offset: int, length: int) -> bytes:
        starts = self._starts
        end = offset + length
        numbers = range(max(bisect_right(starts, offset) - 1, 0), bisect_left(starts, end))
        loaded = await asyncio.gather(*(self._load(self.listed.pieces[n].name) for n in numbers))
        parts = [self._index_frame[offset:end]]
        for number, data in zip(numbers, loaded, strict=True):
            parts.append(data[max(offset - starts[number], 0) : end - starts[number]])
        return b"".join(parts)

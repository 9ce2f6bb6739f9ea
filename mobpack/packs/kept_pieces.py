"""A kept pack as a folder of pieces. A piece that an earlier version has is a hard link to that.

So the file system counts who needs a piece, and removing the last such folder frees it.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec

from mobpack.packs.cutting import joined_frames
from mobpack.platform.atomic import temporary_beside
from mobpack.platform.pack_reading import FileSource, complete
from mobpack_runtime.limits.packs import MAX_PIECE_BYTES
from mobpack_runtime.pack import ByteSource
from mobpack_runtime.pack.archive import Archive
from mobpack_runtime.pack.framed import FramedArchive
from mobpack_runtime.pack.pieces import Piece, PieceList, parse_piece_list, piece_name

LIST = "list.json"  # written last, so a folder that has it is whole

# Each piece is a file to write and sync, so frames are joined.
_SMALL_PIECE_BYTES = 256 << 10
_LARGE_PIECE_BYTES = 1 << 20
_LARGE_PIECES_FROM_BYTES = 60_000_000


class PiecesInFolder(FileSource):
    def __init__(self, folder: Path) -> None:
        """Raises PackError, or FileNotFoundError unless the folder is whole."""
        self._folder = folder
        self._pieces = parse_piece_list((folder / LIST).read_bytes()).pieces
        self._starts = list(accumulate((piece.size for piece in self._pieces), initial=0))
        super().__init__((folder / LIST).open("rb"))  # which keeps Windows from removing it
        self.size = self._starts[-1]

    async def read(self, offset: int, length: int) -> bytes:
        parts = []
        end = offset + length
        while offset < end:
            number = bisect_right(self._starts, offset) - 1
            count = min(end, self._starts[number + 1]) - offset
            data = b""
            piece = self._folder / self._pieces[number].name
            with suppress(FileNotFoundError), piece.open("rb") as file:
                file.seek(offset - self._starts[number])
                data = file.read(count)
            # The reader reads ahead. Zeros fail its checks only if they are really needed.
            parts.append(data.ljust(count, b"\0"))
            offset += count
        return b"".join(parts)


def write_pieces(
    source: ByteSource,
    archive: Archive,
    folder: Path,
    others: Sequence[Path],
    is_unchanged: Callable[[], bool] = lambda: True,
) -> bool:
    """Returns False if the source changed meanwhile. Raises OSError.

    `others` are folders of pieces to share with. Another process may be writing the same.
    """
    folder.mkdir(exist_ok=True)
    pieces = []
    for start, end in pairwise(_cuts(archive, source.size)):
        data = complete(source.read(start, end - start))
        if len(data) != end - start or not is_unchanged():
            return False
        pieces.append(Piece(piece_name(data), len(data)))
        path = folder / pieces[-1].name
        if not _holds(path, data) and not _share(path, data, others):
            _write(path, data)
    _write(folder / LIST, msgspec.json.encode(PieceList(pieces=pieces, first=0)))
    return True


def _cuts(archive: Archive, size: int) -> list[int]:
    if not isinstance(archive, FramedArchive):
        return [*range(0, size, MAX_PIECE_BYTES), size]
    places = archive.body.places
    limit = _LARGE_PIECE_BYTES if size >= _LARGE_PIECES_FROM_BYTES else _SMALL_PIECE_BYTES
    firsts = [span.start for span in joined_frames(places, archive.body.starts, limit)]
    return [*range(0, places[0], MAX_PIECE_BYTES), *firsts, size]


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def _share(path: Path, data: bytes, others: Sequence[Path]) -> bool:
    for other in others:
        if _holds(other / path.name, data):
            with suppress(OSError):  # it was removed just now, or the file system has no links
                path.hardlink_to(other / path.name)
                return True
    return False


def _write(path: Path, data: bytes) -> None:
    """Unlike `atomic_file`, this does not bring back a folder that was removed meanwhile."""
    temporary = temporary_beside(path)
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)

"""The files that hold a site's pack.

A small pack is one file, `static/pack-HASH/team.mobpack`. A larger one is a list,
`static/pack-HASH/pieces.json`, and files `static/pieces/NAME.bin` that hold whole frames. So no
host needs ranges or takes a large file, and a new version shares most of its files with the last.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from mobpack.packs.body import compress
from mobpack.packs.cutting import groups, joined_frames
from mobpack.platform.pack_reading import NativePlatform
from mobpack.web.cache import Files, content_key
from mobpack_runtime.browser.site_file import HASHED, PIECE_LIST, PIECE_SUFFIX, PIECES_FOLDER
from mobpack_runtime.limits import web as limits
from mobpack_runtime.limits.packs import MAX_INDEX_BYTES, MAX_PIECE_BYTES
from mobpack_runtime.pack import VerifiedPack, tar
from mobpack_runtime.pack.framed import FramedArchive
from mobpack_runtime.pack.index import parse_index
from mobpack_runtime.pack.pieces import Piece, PieceList, joined_index, piece_name

_JOINED_BYTES = 96 << 10  # of frames in one piece, where a page will fetch them all
_INDEX_PARTS = 16  # at the least
_LEAST_PART_FILES = 64


class PackFiles(NamedTuple):
    path: str  # what `site.json` names
    file: Path  # the whole pack
    spans: dict[str, range]  # by path in the site: bytes of `file`
    made: Files  # the others
    first_bytes: int  # that a page fetches to open it
    first_paths: frozenset[str] = frozenset()  # of those bytes, if it is in pieces

    @property
    def is_in_pieces(self) -> bool:
        return self.path.endswith(PIECE_LIST)

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """One at a time, and `path` last."""
        with self.file.open("rb") as file:
            for path, span in self.spans.items():
                file.seek(span.start)
                yield path, file.read(len(span))
        yield from self.made.items()


def whole_pack(file: Path) -> PackFiles:
    size = file.stat().st_size
    path = f"{HASHED}/pack-{content_key(file.read_bytes())[:12]}/team.mobpack"
    return PackFiles(path, file, spans={path: range(size)}, made={}, first_bytes=size)


def pack_files(pack: VerifiedPack, file: Path, *, is_sealed: bool = False) -> PackFiles:
    """`file` is a copy of the pack. A sealed page fetches all the pieces, and only joins them."""
    size = pack.source.size
    if size <= limits.PACK_HEAD_BYTES:
        return whole_pack(file)

    parts: list[bytes] = []
    if isinstance(archive := pack.archive, FramedArchive):
        if not is_sealed and len(archive.index_frame) > size * limits.WHOLE_INDEX_SHARE:
            parts = _index_parts(archive.index_frame)
        head = _sliced(len(archive.index_frame) if parts else 0, archive.head_size)
        limit = _JOINED_BYTES if size <= limits.KEEP_WHOLE_PACK_BYTES else 0
        spans = [*head, *joined_frames(archive.body.places, archive.body.starts, limit)]
        first = len(head) + 1
    else:
        spans = _sliced(0, size)
        first = 1
    listed = PieceList(pieces=[], first=first)
    fetched = len(spans) if is_sealed else first
    made: Files = {}
    for part in parts:
        frame = compress(part)
        listed.index_parts.append(Piece(piece_name(frame), len(part)))
        made[_path_of(listed.index_parts[-1])] = frame
    with file.open("rb") as copy:
        for span in spans:
            copy.seek(span.start)
            listed.pieces.append(Piece(piece_name(copy.read(len(span))), len(span)))
    listing = msgspec.json.encode(listed)
    path = f"{HASHED}/pack-{content_key(listing)[:12]}/{PIECE_LIST}"
    made[path] = listing
    return PackFiles(
        path,
        file,
        spans=dict(zip(map(_path_of, listed.pieces), spans, strict=True)),
        made=made,
        first_bytes=sum(map(len, [*made.values(), *spans[:fetched]])),
        first_paths=frozenset([*made, *map(_path_of, listed.pieces[:fetched])]),
    )


def _path_of(piece: Piece) -> str:
    return f"{HASHED}/{PIECES_FOLDER}/{piece.name}{PIECE_SUFFIX}"


def _sliced(start: int, end: int) -> list[range]:
    return [range(at, min(at + MAX_PIECE_BYTES, end)) for at in range(start, end, MAX_PIECE_BYTES)]


def _index_parts(frame: bytes) -> list[bytes]:
    """As `PieceList` describes them. There are none if they would not give the signed bytes."""
    member = NativePlatform().decompress(frame, MAX_INDEX_BYTES)
    signed = member[tar.BLOCK :].rstrip(b"\0")
    index = parse_index(signed)
    files = []
    end = 0
    for entry in index.files:
        files.append(structs.replace(entry, offset=entry.offset - end))
        end = entry.offset + entry.size
    limit = max(len(files) // _INDEX_PARTS, _LEAST_PART_FILES)
    stretches = groups([entry.path for entry in files], [1] * len(files), limit)
    parts = [msgspec.json.encode(structs.replace(index, files=[]))]
    parts += [msgspec.json.encode(files[stretch]) for stretch in stretches]
    fits = max(map(len, parts)) <= MAX_PIECE_BYTES and joined_index(parts) == signed
    return parts if fits else []

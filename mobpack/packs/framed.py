"""Writes our container: which files share frames, and the head that goes before them."""

from collections.abc import Callable, Iterable
from contextlib import closing
from hashlib import sha256
from typing import BinaryIO

import msgspec

from mobpack.packs.body import Body, compress
from mobpack.packs.cutting import groups
from mobpack.packs.selection import SourceFile
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.framed import GAP_HEADER_BYTES, GAP_MAGIC
from mobpack_runtime.pack.index import (
    FORMAT_VERSION,
    INDEX_PATH,
    SIGNATURES_PATH,
    Frame,
    Index,
    digest_of,
)
from mobpack_signing.envelope import Envelope, Subject, encode_envelopes
from mobpack_signing.errors import InputError

# Changing any of these changes the bytes of packs. A frame is the least that a change costs
# and that a page fetches, but zstd beats gzip only on large ones.
_SMALL_FRAME_BYTES = 192 << 10
_LARGE_FRAME_BYTES = 1 << 20
_LARGE_FRAMES_FROM_BYTES = 90_000_000
_BULK_FILE_BYTES = 256 << 10
_GAP_FROM_BYTES = 8 << 20
_ALIGNED_FRONT_BYTES = 1 << 20  # at most
_ALIGNMENT = 32 << 10

_MOVED_BYTES = 2 << 20
_READ_FIRST = ("manifest.toml", "definition.json", "mobpack.json", "config/", "schemas/", "skills/")


def is_bulk(path: str, size: int) -> bool:
    """Whether a file goes after those that a run reads at its start."""
    return not path.startswith(_READ_FIRST) and (
        size > _BULK_FILE_BYTES or path.startswith("assets/")
    )


class Layout:
    """By paths and sizes alone, so that an unpacked pack builds to the same bytes."""

    def __init__(self, files: Iterable[SourceFile], has_search_index: bool) -> None:
        read_first = []
        small = []
        bulk = []
        for file in sorted(files):
            if file.path.startswith(_READ_FIRST):
                read_first.append(file)
            elif is_bulk(file.path, file.size):
                bulk.append(file)
            else:
                small.append(file)
        self.files = [*read_first, *small, *bulk]
        self.size = sum(file.size for file in self.files)
        is_large = self.size >= _LARGE_FRAMES_FROM_BYTES
        self.frame_bytes = _LARGE_FRAME_BYTES if is_large else _SMALL_FRAME_BYTES
        # A search fetches and expands a frame for each hit.
        shared_bytes = _SMALL_FRAME_BYTES if has_search_index else self.frame_bytes
        front = read_first + small
        self.front = _bundles(front, shared_bytes)
        self.bulk = _bundles(bulk, shared_bytes)
        is_aligned = is_large and sum(_room_for(front)) <= _ALIGNED_FRONT_BYTES
        self.alignment = _ALIGNMENT if is_aligned else None  # of the bulk's first frame
        self._has_search_index = has_search_index

    def room_for_head(self) -> int:
        """The index comes first but is known last. A large pack leaves room, to be written once."""
        if self.size < _GAP_FROM_BYTES:
            return 0
        frames = len(self.front) + len(self.bulk) + self.size // self.frame_bytes
        search_files = min(self.size >> 14, 2000) if self._has_search_index else 0
        for_files = sum(52 + len(file.path) // 3 for file in self.files)
        return 2048 + 10 * frames + for_files + 56 * search_files


def _room_for(files: list[SourceFile]) -> list[int]:
    """In the tar, near enough."""
    return [file.size + 2 * tar.BLOCK + 2 * len(file.path) for file in files]


def _bundles(files: list[SourceFile], limit: int) -> list[list[SourceFile]]:
    paths = [file.path for file in files]
    return [files[stretch] for stretch in groups(paths, _room_for(files), limit)]


def _move(file: BinaryIO, start: int, length: int, to: int) -> None:
    offsets = range(0, length, _MOVED_BYTES)
    for offset in reversed(offsets) if to > start else offsets:
        file.seek(start + offset)
        chunk = file.read(min(_MOVED_BYTES, length - offset))
        file.seek(to + offset)
        file.write(chunk)
    file.truncate(to + length)


def signatures_frame(envelopes: list[Envelope]) -> bytes:
    return compress(tar.member(SIGNATURES_PATH, encode_envelopes(envelopes)))


def write_pack(
    out: BinaryIO,
    name: str,
    version: str,
    layout: Layout,
    fill: Callable[[Body], None],
    sign: Callable[[Subject], Envelope] | None,
    holds_earlier: bool,
) -> tuple[Body, str]:
    """Returns the body that `fill` made, and the digest. Raises InputError or StaleError."""
    out.seek(layout.room_for_head())
    with closing(Body(out, layout.frame_bytes, holds_earlier)) as body:
        fill(body)
        frames = [Frame(frame.packed, frame.size) for frame in body.finish()]
    digest = digest_of(body.files)
    index = msgspec.json.encode(
        Index(
            format=FORMAT_VERSION,
            name=name,
            version=version,
            digest=digest,
            files=body.files,
            frames=frames,
        )
    )
    if len(index) > limits.MAX_INDEX_BYTES:
        raise InputError(
            f"the pack's index is over the limit of {limits.MAX_INDEX_BYTES:,} bytes. "
            "Use fewer files or shorter paths.",
            code="too_large",
        )
    envelopes = [sign(Subject(name, version, digest, sha256(index).hexdigest()))] if sign else []
    head = compress(tar.member(INDEX_PATH, index)) + signatures_frame(envelopes)
    spare = body.start - len(head) - GAP_HEADER_BYTES
    if spare >= 0:
        head += GAP_MAGIC + spare.to_bytes(4, "little") + bytes(spare)
    if len(head) != body.start:
        _move(out, body.start, body.packed_bytes, len(head))
    out.seek(0)
    out.write(head)
    return body, digest

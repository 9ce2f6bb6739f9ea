"""Putting a remote pack together from an earlier version and the ranges that differ.

The index says what each frame holds, so this needs nothing of the server but ranges. The result
is unchecked, and whoever uses it must verify all of it.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Lock
from typing import BinaryIO, NamedTuple

from mobpack.packs.registry.guessed_index import guess_index_frame, outline_of
from mobpack.platform.pack_reading import FileSource, archive_of, complete
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.errors import damaged, too_large
from mobpack_runtime.pack.framed import GAP_HEADER_BYTES, FramedArchive
from mobpack_runtime.pack.index import Index
from mobpack_runtime.ports import NetworkError

_HEAD_STEP_BYTES = 48 << 10  # a block of an index, and a little more
_OUTLINE_BYTES = 512 << 10  # at most, of an index before its files
_SIGNATURES_BYTES = 4 << 10  # as a rule
_WHOLE_INDEX_SHARE = 0.005  # an index that is more of its pack is worth guessing
_RANGE_BYTES = 4 << 20
_REQUESTS = 8  # at once
_CHECKSUM_BYTES = 4  # that end a frame
_WORTH_A_REQUEST_BYTES = 8 << 10


class Part(NamedTuple):
    data: bytes
    whole_size: int


# Raises NetworkError where the server has no ranges, and InputError.
FetchRange = Callable[[range], Part]


def range_header(span: range) -> dict[str, str]:
    return {"Range": f"bytes={span.start}-{span.stop - 1}", "Accept-Encoding": "identity"}


def whole_size(status: int, content_range: str | None, span: range) -> int:
    """Raises NetworkError unless the server has answered with this range."""
    found = re.fullmatch(rf"bytes {span.start}-[0-9]+/([0-9]{{1,19}})", content_range or "")
    if status != 206 or not found:
        raise NetworkError("the server does not serve ranges")
    return int(found[1])


class Remote:
    """A pack whose start the reader may ask for. Raises as `FetchRange` does, or PackError."""

    def __init__(self, fetch: FetchRange) -> None:
        self._fetch = fetch
        self.start, self.size = fetch(range(_HEAD_STEP_BYTES))
        if self.size > limits.MAX_DOWNLOAD_BYTES:
            raise too_large("the size of the download in bytes", limits.MAX_DOWNLOAD_BYTES)
        self.start_size = len(self.start)
        self.held: dict[range, bytes] = {}  # frames that were downloaded to guess the index

    async def read(self, offset: int, length: int) -> bytes:
        if offset + length > len(self.start):
            self.start += self._fetch(range(len(self.start), offset + length)).data
        if offset + length == len(self.start):
            self.start_size = len(self.start) + max(_HEAD_STEP_BYTES, len(self.start) // 8)
        return self.start[offset : offset + length]

    def fetch(self, span: range) -> bytes:
        part = self._fetch(span)
        if (len(part.data), part.whole_size) != (len(span), self.size):
            raise damaged("it changed while it was being downloaded")
        return part.data

    def fetch_each(self, spans: list[range]) -> list[bytes]:
        with ThreadPoolExecutor(_REQUESTS) as pool:
            return list(pool.map(self.fetch, spans))

    def name(self) -> str:
        """What the pack claims."""
        outline = self._outline()
        return outline.name if outline else archive_of(self).subject.name

    def guess_index(self, earlier: FileSource, old: FramedArchive) -> None:
        """Spare `read` downloading the index, if it can be worked out."""
        outline = self._outline()
        frame = outline and guess_index_frame(outline, self.size, earlier, old, self._hold)
        if frame and len(self.start) < len(frame) < self.size and frame.startswith(self.start):
            # It ends in a checksum, and the signatures follow it.
            end = self.fetch(
                range(len(frame) - _CHECKSUM_BYTES, min(len(frame) + _SIGNATURES_BYTES, self.size))
            )
            if end.startswith(frame[-_CHECKSUM_BYTES:]):
                self.start = frame + end[_CHECKSUM_BYTES:]
                self.start_size = len(self.start)

    def _outline(self) -> Index | None:
        while (outline := outline_of(self.start)) is None:
            if len(self.start) >= min(self.size // 200, _OUTLINE_BYTES):
                return None
            self.start += self.fetch(range(len(self.start), len(self.start) + _HEAD_STEP_BYTES))
        return outline

    def _hold(self, frames: list[range]) -> list[bytes]:
        spans = _joined(frames)
        left = iter(frames)
        for span, data in zip(spans, self.fetch_each(spans), strict=True):
            at = 0
            while at < len(span):
                frame = next(left)
                self.held[frame] = data[at : at + len(frame)]
                at += len(frame)
        return [self.held[frame] for frame in frames]


def _joined(frames: list[range]) -> list[range]:
    spans: list[range] = []
    for frame in frames:
        if spans and spans[-1].stop == frame.start and len(spans[-1]) < _RANGE_BYTES:
            spans[-1] = range(spans[-1].start, frame.stop)
        else:
            spans.append(frame)
    return spans


class _Frame(NamedTuple):
    span: range  # in the file
    content: Hashable  # all that decides it
    part_of: Hashable | None  # if it holds only one file: the same, less that file's hash


def _frames(archive: FramedArchive) -> Iterator[_Frame]:
    files = list(archive.files.values())
    ends = [entry.offset + entry.size + -entry.size % tar.BLOCK for entry in files]
    starts = [0, *ends]
    first = 0
    spans = (range(start, end) for start, end in pairwise(archive.body.places))
    for span, (start, end) in zip(spans, pairwise(archive.body.starts), strict=True):
        while first < len(files) and ends[first] <= start:
            first += 1
        after = first
        while after < len(files) and starts[after] < end:
            after += 1
        held = [(each.path, each.sha256, each.offset - start) for each in files[first:after]]
        sizes = (len(span), end - start)
        yield _Frame(span, (sizes, *held), (sizes, held[0][0]) if len(held) == 1 else None)


def _at_hand(
    remote: Remote, new: FramedArchive, earlier: FileSource, old: FramedArchive
) -> dict[range, range]:
    """Where the earlier pack has each frame of the new one that it has at all."""
    old_frames = list(_frames(old))
    by_content = {frame.content: frame.span for frame in old_frames}
    parts = {frame.part_of for frame in old_frames} - {None}
    found = {}
    likely = []  # of a large file that has changed somewhere
    for frame in _frames(new):
        if (span := by_content.pop(frame.content, None)) is not None:
            found[frame.span] = span
        elif frame.span in remote.held:
            continue
        elif frame.part_of in parts and len(frame.span) >= _WORTH_A_REQUEST_BYTES:
            likely.append(frame)
    wanted = {frame.part_of for frame in likely}
    by_checksum = {
        (part_of, complete(earlier.read(span.stop - _CHECKSUM_BYTES, _CHECKSUM_BYTES))): span
        for span, _, part_of in old_frames
        if part_of in wanted
    }
    ends = remote.fetch_each([frame.span[-_CHECKSUM_BYTES:] for frame in likely])
    for frame, checksum in zip(likely, ends, strict=True):
        if (span := by_checksum.get((frame.part_of, checksum))) is not None:
            found[frame.span] = span
    return found


def patch(remote: Remote, earlier: FileSource, out: BinaryIO) -> bool:
    """False if the two have too little in common. Raises as `Remote` does."""
    old = archive_of(earlier)
    if len(old.index_frame) > max(earlier.size * _WHOLE_INDEX_SHARE, 2 * _HEAD_STEP_BYTES):
        remote.guess_index(earlier, old)
    new = archive_of(remote)
    found = _at_hand(remote, new, earlier, old)
    if sum(map(len, found)) < remote.size // 100:
        return False
    lock = Lock()

    def write(place: int, data: bytes) -> None:
        with lock:
            out.seek(place)
            out.write(data)

    write(0, remote.start[: new.head_size + GAP_HEADER_BYTES])  # the rest of a gap is zeros
    missing = []
    for start, end in pairwise(new.body.places):
        frame = range(start, end)
        if end <= len(remote.start):
            write(start, remote.start[start:end])
        elif frame in remote.held:
            write(start, remote.held[frame])
        elif frame in found:
            write(start, complete(earlier.read(found[frame].start, len(frame))))
        else:
            missing.append(frame)
    with ThreadPoolExecutor(_REQUESTS) as pool:
        list(pool.map(lambda span: write(span.start, remote.fetch(span)), _joined(missing)))
    return True

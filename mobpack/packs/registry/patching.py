"""Putting a remote pack together from an earlier version and the ranges that differ.

The index says what each frame holds, so this needs nothing of the server but ranges. The result
is unchecked, and whoever uses it must verify all of it.
"""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Lock
from typing import BinaryIO, NamedTuple

from mobpack.platform.pack_reading import FileSource, archive_of, complete
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.errors import damaged, too_large
from mobpack_runtime.pack.framed import GAP_HEADER_BYTES, FramedArchive
from mobpack_runtime.ports import NetworkError

_HEAD_STEP_BYTES = 48 << 10  # a block of an index, and a little more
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
    given, _, size = (content_range or "").partition("/")
    if status != 206 or not given.startswith(f"bytes {span.start}-") or not size.isdecimal():
        raise NetworkError("the server does not serve ranges")
    return int(size)


class RemoteHead:
    """A remote pack, of which only the start is read. Raises as `FetchRange` does, or PackError."""

    def __init__(self, fetch: FetchRange) -> None:
        self._fetch = fetch
        self.start, self.size = fetch(range(_HEAD_STEP_BYTES))
        if self.size > limits.MAX_DOWNLOAD_BYTES:
            raise too_large("the size of the download in bytes", limits.MAX_DOWNLOAD_BYTES)

    @property
    def start_size(self) -> int:
        return len(self.start) + max(_HEAD_STEP_BYTES, len(self.start) // 8)

    async def read(self, offset: int, length: int) -> bytes:
        if offset + length > len(self.start):
            self.start += self._fetch(range(len(self.start), offset + length)).data
        return self.start[offset : offset + length]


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
    new: FramedArchive, earlier: FileSource, checksums: Callable[[list[range]], list[bytes]]
) -> dict[range, range]:
    """Where the earlier pack has each frame of the new one that it has at all."""
    old_frames = list(_frames(archive_of(earlier)))
    by_content = {frame.content: frame.span for frame in old_frames}
    parts = {frame.part_of for frame in old_frames} - {None}
    found = {}
    likely = []  # of a large file that has changed somewhere
    for frame in _frames(new):
        if (span := by_content.pop(frame.content, None)) is not None:
            found[frame.span] = span
        elif frame.part_of in parts and len(frame.span) >= _WORTH_A_REQUEST_BYTES:
            likely.append(frame)
    wanted = {frame.part_of for frame in likely}
    by_checksum = {
        (part_of, complete(earlier.read(span.stop - _CHECKSUM_BYTES, _CHECKSUM_BYTES))): span
        for span, _, part_of in old_frames
        if part_of in wanted
    }
    ends = checksums([frame.span[-_CHECKSUM_BYTES:] for frame in likely])
    for frame, checksum in zip(likely, ends, strict=True):
        if (span := by_checksum.get((frame.part_of, checksum))) is not None:
            found[frame.span] = span
    return found


def patch(
    head: RemoteHead, new: FramedArchive, earlier: FileSource, fetch: FetchRange, out: BinaryIO
) -> bool:
    """False if the two have too little in common. Raises as `RemoteHead` does."""
    lock = Lock()

    def fetch_exactly(span: range) -> bytes:
        part = fetch(span)
        if (len(part.data), part.whole_size) != (len(span), head.size):
            raise damaged("it changed while it was being downloaded")
        return part.data

    def download(span: range) -> None:
        data = fetch_exactly(span)
        with lock:
            out.seek(span.start)
            out.write(data)

    with ThreadPoolExecutor(_REQUESTS) as pool:
        found = _at_hand(new, earlier, lambda spans: list(pool.map(fetch_exactly, spans)))
        if sum(map(len, found)) < head.size // 100:
            return False
        out.write(head.start[: new.head_size + GAP_HEADER_BYTES])  # the rest of a gap is zeros
        missing: list[range] = []
        for start, end in pairwise(new.body.places):
            if end <= len(head.start):
                out.seek(start)
                out.write(head.start[start:end])
            elif (span := found.get(range(start, end))) is not None:
                out.seek(start)
                out.write(complete(earlier.read(span.start, len(span))))
            elif missing and missing[-1].stop == start and len(missing[-1]) < _RANGE_BYTES:
                missing[-1] = range(missing[-1].start, end)
            else:
                missing.append(range(start, end))
        list(pool.map(download, missing))
    return True

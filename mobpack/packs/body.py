"""Writes a pack's body. One thread reads and hashes while the others compress and write."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import sha256
from io import BufferedIOBase
from typing import TYPE_CHECKING, BinaryIO, NamedTuple
from zlib import crc32

from msgspec import Struct, structs

from mobpack.packs.cutting import line_cut
from mobpack.packs.selection import OpenFile
from mobpack.platform.zstd import zstd
from mobpack_runtime.pack import FileEntry, tar
from mobpack_signing.digest import is_executable

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_LEVEL = 3
_BATCH_BYTES = 2 << 20  # of frames, that a thread is given at once
_MAX_THREADS = 8  # one reading thread keeps no more busy, and each costs memory
_per_thread = threading.local()


class WrittenFrame(Struct, array_like=True, gc=False):
    size: int
    packed: int = 0  # this and the rest are known once it is written
    crc: int = 0
    place: int = -1  # in the file, as it was before any gap was closed


class Bundle(Struct, array_like=True, gc=False):
    """Files that share their frames with no others, so that a later build can copy those."""

    files: list[FileEntry]  # with offsets from the bundle's start
    frames: list[WrittenFrame]


class StaleError(Exception):
    """What the build went by has proved wrong, and it must start again."""


class _Writing(NamedTuple):
    future: "Future[None]"
    buffer: memoryview


def compress(data: bytes | memoryview) -> bytes:
    if not hasattr(_per_thread, "zstd"):
        # By its checksum, `pull` knows an unchanged frame of a file that has changed.
        options: dict[int, int] = {
            zstd.CompressionParameter.compression_level: _LEVEL,
            zstd.CompressionParameter.checksum_flag: 1,
        }
        _per_thread.zstd = zstd.ZstdCompressor(options=options)
    compressor: zstd.ZstdCompressor = _per_thread.zstd
    return compressor.compress(data, compressor.FLUSH_FRAME)


def _compressed(frames: list[WrittenFrame], data: memoryview) -> list[bytes | memoryview]:
    parts: list[bytes | memoryview] = []
    for frame in frames:
        parts.append(packed := compress(data[: frame.size]))
        frame.packed = len(packed)
        frame.crc = crc32(packed)
        data = data[frame.size :]
    return parts


def _checked(frames: list[WrittenFrame], data: memoryview) -> list[bytes | memoryview]:
    parts: list[bytes | memoryview] = []
    for frame in frames:
        parts.append(packed := data[: frame.packed])
        if crc32(packed) != frame.crc:
            raise StaleError
        data = data[frame.packed :]
    return parts


class Body:
    """Any method may raise StaleError, if a frame that was copied is not what was recorded."""

    def __init__(self, out: BinaryIO, frame_bytes: int, holds_earlier: bool) -> None:
        """`out` `holds_earlier` if the last build's frames lie in it already, each in its place."""
        self.start = out.tell()
        self.files: list[FileEntry] = []
        self.bundles: list[Bundle] = []
        self.frame_bytes = frame_bytes  # at most
        self.packed_bytes = 0  # once it is finished
        self._out = out
        self._holds_earlier = holds_earlier
        self._size = 0  # of the bundles so far, unpacked
        self._buffer = self._new_buffer()
        self._batch: list[WrittenFrame] = []  # the whole frames in the buffer
        self._is_copying = False  # so they are packed already
        self._cut_at = 0
        self._used = 0
        self._threads = min(os.cpu_count() or 1, _MAX_THREADS)
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[_Writing] = deque()

    def add(self, files: Iterable[OpenFile], advance: Callable[[int], None]) -> Bundle:
        bundle = self._begin(is_copying=False)
        at = 0
        for path, size, start, rest in files:
            executable = is_executable(path, start)
            header = tar.header(path, size, executable)
            self._append(header)
            hasher = sha256(start)
            self._append(start)
            advance(len(start))
            for chunk in rest:
                hasher.update(chunk)
                self._append(chunk)
                advance(len(chunk))
            self._append(padding := tar.padding(size))
            at += len(header)
            bundle.files.append(
                FileEntry(
                    path=path, size=size, sha256=hasher.hexdigest(), exec=executable, offset=at
                )
            )
            at += size + len(padding)
        self._cut(self._used - self._cut_at)
        return self._end(bundle)

    def copy(self, earlier: Bundle, pack: BufferedIOBase, shift: int) -> Bundle:
        """The frames lie in `pack` this much after their places."""
        bundle = self._begin(is_copying=True)
        bundle.files = earlier.files
        pack.seek(shift + earlier.frames[0].place)
        for frame in earlier.frames:
            if pack.readinto(self._buffer[self._used : self._used + frame.packed]) != frame.packed:
                raise StaleError
            self._used += frame.packed
            self._take(structs.replace(frame), frame.packed)
        return self._end(bundle)

    def align(self, multiple: int) -> None:
        """Start later, so that what follows is in the same place after most edits to what precedes.

        All of that must have come through `add`, and be less than a batch.
        """
        parts = _compressed(self._batch, self._buffer)
        self.start += -(self.start + sum(map(len, parts))) % multiple
        self._out.seek(self.start)
        self._write(self._batch, lambda: parts, None)
        self._batch = []
        self._used = self._cut_at = 0

    def finish(self) -> list[WrittenFrame]:
        self._begin(is_copying=False)
        self._append(tar.END)
        self._cut(len(tar.END))
        self._send()
        for future, _ in self._pending:
            future.result()
        frames = [frame for bundle in self.bundles for frame in bundle.frames]
        self.packed_bytes = self._out.truncate() - self.start
        self.bundles.pop()  # the closing zeros
        return frames

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()

    def _begin(self, is_copying: bool) -> Bundle:
        if is_copying != self._is_copying:
            self._send()
            self._is_copying = is_copying
        self.bundles.append(Bundle([], []))
        return self.bundles[-1]

    def _end(self, bundle: Bundle) -> Bundle:
        start = self._size
        self.files += [structs.replace(each, offset=start + each.offset) for each in bundle.files]
        self._size += sum(frame.size for frame in bundle.frames)
        return bundle

    def _append(self, data: bytes | memoryview) -> None:
        while len(data) > (room := self._cut_at + self.frame_bytes - self._used):
            view = memoryview(data)
            self._buffer[self._used : self._used + room] = view[:room]
            self._used += room
            data = view[room:]
            self._cut(line_cut(self._buffer[self._cut_at : self._used]))
        self._buffer[self._used : self._used + len(data)] = data
        self._used += len(data)

    def _cut(self, size: int) -> None:
        self._take(WrittenFrame(size), size)

    def _take(self, frame: WrittenFrame, length: int) -> None:
        self.bundles[-1].frames.append(frame)
        self._batch.append(frame)
        self._cut_at += length
        if self._cut_at >= _BATCH_BYTES:
            if self._pool is None:  # a small pack never gets here, and saves the import
                from concurrent import futures

                self._pool = futures.ThreadPoolExecutor(self._threads)
            self._send()

    def _send(self) -> None:
        prepare = _checked if self._is_copying else _compressed
        make = partial(prepare, self._batch, self._buffer[: self._cut_at])
        uncut = bytes(self._buffer[self._cut_at : self._used])
        if self._pool:
            before = self._pending[-1].future if self._pending else None
            self._pending.append(
                _Writing(self._pool.submit(self._write, self._batch, make, before), self._buffer)
            )
            self._buffer = self._free_buffer()
        else:
            self._write(self._batch, make, None)
        self._buffer[: len(uncut)] = uncut
        self._used = len(uncut)
        self._cut_at = 0
        self._batch = []

    def _new_buffer(self) -> memoryview:
        # A frame that does not compress is slightly longer than its content.
        return memoryview(bytearray(_BATCH_BYTES + self.frame_bytes + self.frame_bytes // 64))

    def _free_buffer(self) -> memoryview:
        """Buffers go round, because the kernel would have to clear every new one."""
        if len(self._pending) < self._threads + 3 and not self._pending[0].future.done():
            return self._new_buffer()
        future, buffer = self._pending.popleft()
        future.result()
        return buffer

    def _write(
        self,
        frames: list[WrittenFrame],
        make: Callable[[], list[bytes | memoryview]],
        before: "Future[None] | None",
    ) -> None:
        parts = make()
        if before:
            before.result()
        place = self._out.tell()
        for frame, part in zip(frames, parts, strict=True):
            if self._holds_earlier and frame.place == place:
                self._out.seek(place + len(part))
            else:
                self._out.write(part)
            frame.place = place
            place += len(part)

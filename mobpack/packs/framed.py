"""Writes our container. One thread reads and hashes while the others compress."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import msgspec
import zstandard

from mobpack.packs.selection import OpenFile, SourceFile
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.framed import GAP_HEADER_BYTES, GAP_MAGIC
from mobpack_runtime.pack.index import (
    FORMAT_VERSION,
    INDEX_PATH,
    SIGNATURES_PATH,
    FileEntry,
    Frame,
    Index,
    digest_of,
)
from mobpack_signing.digest import is_executable
from mobpack_signing.envelope import Envelope, Subject, encode_envelopes
from mobpack_signing.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# Changing any of these five changes the bytes of every pack.
_LEVEL = 3
_FRAME_BYTES = 2 << 20
_BULK_FILE_BYTES = 256 << 10
_GAP_FROM_BYTES = 8 << 20
_SEARCHED_FRAME_BYTES = 64 << 10  # a search fetches and expands a frame for each word and hit

# Given all other files, it gives the search index's by path.
SearchIndex = Callable[[Sequence[FileEntry]], Mapping[str, bytes]]

_MAX_THREADS = 8  # one reading thread keeps no more busy, and each costs memory
_READ_FIRST = ("manifest.toml", "definition.json", "mobpack.json", "config/", "schemas/", "skills/")
_per_thread = threading.local()


def compress(data: bytes | memoryview) -> bytes:
    if not hasattr(_per_thread, "zstd"):
        _per_thread.zstd = zstandard.ZstdCompressor(level=_LEVEL)
    compressor: zstandard.ZstdCompressor = _per_thread.zstd
    return compressor.compress(data)


def is_bulk(path: str, size: int) -> bool:
    """Whether a file goes after those that a run reads at its start."""
    return not path.startswith(_READ_FIRST) and (
        size > _BULK_FILE_BYTES or path.startswith("assets/")
    )


def in_pack_order(files: Iterable[SourceFile]) -> list[SourceFile]:
    """By path and size alone, so that an unpacked pack builds to the same bytes."""
    return sorted(
        files, key=lambda f: (is_bulk(f.path, f.size), not f.path.startswith(_READ_FIRST), f.path)
    )


class _Writing(NamedTuple):
    future: "Future[None]"
    buffer: memoryview


class _Frames:
    """Cuts a stream into frames, which other threads compress and write in order."""

    def __init__(self, out: BinaryIO) -> None:
        self.position = 0
        self.written: list[Frame] = []
        self._out = out
        self._buffer = memoryview(bytearray(_FRAME_BYTES))
        self._used = 0
        self._threads = min(os.cpu_count() or 1, _MAX_THREADS)
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[_Writing] = deque()

    def add(self, data: bytes | memoryview) -> None:
        self.position += len(data)
        while len(data) >= (room := _FRAME_BYTES - self._used):
            view = memoryview(data)
            self._buffer[self._used :] = view[:room]
            self._used = _FRAME_BYTES
            data = view[room:]
            if self._pool is None:  # a small pack never gets here, and saves the import
                from concurrent import futures

                self._pool = futures.ThreadPoolExecutor(self._threads)
            self.cut()
        self._buffer[self._used : self._used + len(data)] = data
        self._used += len(data)

    def cut_from(self, size: int) -> None:
        if self._used >= size:
            self.cut()

    def cut(self) -> None:
        data = self._buffer[: self._used]
        self._used = 0
        if data and self._pool:
            before = self._pending[-1].future if self._pending else None
            self._pending.append(
                _Writing(self._pool.submit(self._write, data, before), self._buffer)
            )
            self._buffer = self._free_buffer()
        elif data:
            self._write(data, None)

    def _free_buffer(self) -> memoryview:
        """Buffers go round, because the kernel would have to clear every new one."""
        if len(self._pending) < self._threads + 3 and not self._pending[0].future.done():
            return memoryview(bytearray(_FRAME_BYTES))
        future, buffer = self._pending.popleft()
        future.result()
        return buffer

    def _write(self, data: memoryview, before: "Future[None] | None") -> None:
        packed = compress(data)
        if before:
            before.result()
        self._out.write(packed)
        self.written.append(Frame(len(packed), len(data)))

    def finish(self) -> None:
        self.cut()
        for future, _ in self._pending:
            future.result()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()


def _write_body(
    out: BinaryIO,
    files: Iterable[OpenFile],
    advance: Callable[[int], None],
    search_index: SearchIndex | None,
) -> tuple[list[FileEntry], list[Frame]]:
    entries: list[FileEntry] = []

    def all_files() -> Iterator[OpenFile]:
        yield from files
        for path, data in search_index(entries).items() if search_index else ():
            yield OpenFile(path, len(data), data, ())

    frames = _Frames(out)
    in_bulk = False
    try:
        for path, size, start, rest in all_files():
            if not in_bulk and (in_bulk := is_bulk(path, size)):
                frames.cut()
            if in_bulk and search_index:
                frames.cut_from(_SEARCHED_FRAME_BYTES)
            executable = is_executable(path, start)
            frames.add(tar.header(path, size, executable))
            offset = frames.position
            hasher = sha256(start)
            frames.add(start)
            advance(len(start))
            for chunk in rest:
                hasher.update(chunk)
                frames.add(chunk)
                advance(len(chunk))
            frames.add(tar.padding(size))
            entries.append(
                FileEntry(
                    path=path, size=size, sha256=hasher.hexdigest(), exec=executable, offset=offset
                )
            )
        frames.add(tar.END)
        frames.finish()
    finally:
        frames.close()
    return entries, frames.written


def _room_for_head(files: Sequence[SourceFile] | Sequence[FileEntry]) -> int:
    """The index comes first but is known last. A large pack leaves room, to be written once."""
    size = sum(file.size for file in files)
    if size < _GAP_FROM_BYTES:
        return 0
    return 2048 + 12 * (size // _FRAME_BYTES) + sum(52 + len(file.path) // 3 for file in files)


def _move(file: BinaryIO, start: int, length: int, to: int) -> None:
    offsets = range(0, length, _FRAME_BYTES)
    for offset in reversed(offsets) if to > start else offsets:
        file.seek(start + offset)
        chunk = file.read(min(_FRAME_BYTES, length - offset))
        file.seek(to + offset)
        file.write(chunk)
    file.truncate(to + length)


def signatures_frame(envelopes: list[Envelope]) -> bytes:
    return compress(tar.member(SIGNATURES_PATH, encode_envelopes(envelopes)))


def write_pack(
    out: BinaryIO,
    name: str,
    version: str,
    planned: Sequence[SourceFile],
    files: Iterable[OpenFile],
    sign: Callable[[Subject], Envelope] | None,
    advance: Callable[[int], None],
    search_index: SearchIndex | None = None,
) -> list[FileEntry]:
    """Write `files`, which are `planned` less those left out on reading. Raises InputError."""
    guess = out.seek(_room_for_head(planned))
    entries, frames = _write_body(out, files, advance, search_index)
    body_size = out.tell() - guess
    digest = digest_of(entries)
    index = msgspec.json.encode(
        Index(
            format=FORMAT_VERSION,
            name=name,
            version=version,
            digest=digest,
            files=entries,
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
    # Worked out again, so that a file which was left out has no effect on the bytes.
    spare = _room_for_head(entries) - len(head) - GAP_HEADER_BYTES
    if spare >= 0:
        head += GAP_MAGIC + spare.to_bytes(4, "little") + bytes(spare)
    if len(head) != guess:
        _move(out, guess, body_size, len(head))
    out.seek(0)
    out.write(head)
    return entries

"""Meerkat's container: one gzip member around a tar.

It has no index, so one pass hashes every file and keeps no content. The pass saves the
decompressor's state at intervals, which lets a file be read later without starting over.
"""

import zlib
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import tar
from mobpack_runtime.pack.archive import Archive, Write, check_expansion
from mobpack_runtime.pack.body import Body, Container
from mobpack_runtime.pack.errors import PackError, damaged, too_large
from mobpack_runtime.pack.index import FileEntry, digest_of
from mobpack_runtime.pack.paths import MEERKAT_SIGNATURE, check_paths, check_spelling
from mobpack_signing.digest import is_executable
from mobpack_signing.ed25519 import SignatureCheck
from mobpack_signing.meerkat import check_signature_file
from mobpack_signing.trust import Claim

_READ_BYTES = 1 << 20
_FEED_BYTES = 4 << 10  # deflate expands at most 1,032 times, which bounds each piece


class _Inflater:
    """The tar stream, front to back."""

    def __init__(self, container: Container) -> None:
        self.position = 0
        self._container = container
        self._state = zlib.decompressobj(zlib.MAX_WBITS | 16)
        self._input = memoryview(b"")
        self._output = memoryview(b"")
        self._fed = 0
        self._saved = [self._state.copy()]
        self._places = [0]
        self._starts = [0]

    async def piece(self, most: int) -> memoryview:
        """Up to `most` bytes, and none only at the end."""
        while not self._output and not self._state.eof:
            await self._feed()
        piece = self._output[:most]
        self._output = self._output[most:]
        self.position += len(piece)
        return piece

    async def take(self, size: int) -> bytes:
        data = bytes(self._output[:size])
        self._output = self._output[size:]
        self.position += len(data)
        while len(data) < size:
            if not (piece := await self.piece(size - len(data))):
                raise damaged("it is cut short")
            data += piece
        return data

    async def _feed(self) -> None:
        grown = max(self.position - self._starts[-1], self._fed - self._places[-1])
        if grown >= limits.MAX_FRAME_BYTES:
            self._saved.append(self._state.copy())
            self._places.append(self._fed)
            self._starts.append(self.position)
        if not self._input:
            length = max(1, min(_READ_BYTES, self._container.size - self._fed))
            self._input = memoryview(await self._container.read(self._fed, length))
        packed = self._input[:_FEED_BYTES]
        self._input = self._input[_FEED_BYTES:]
        self._output = memoryview(_inflate(self._state, packed))
        self._fed += len(packed)
        unpacked = self.position + len(self._output)
        check_expansion(self._fed, unpacked)
        if max(unpacked, self._fed) > limits.MAX_MEERKAT_PACK_BYTES:
            raise too_large("a Meerkat pack's size in bytes", limits.MAX_MEERKAT_PACK_BYTES)

    async def finish(self) -> Body:
        while piece := await self.piece(_READ_BYTES):
            if bytes(piece).strip(b"\0"):
                raise damaged("it holds data after the end of the tar")
        if self._state.unused_data or self._fed != self._container.size:
            raise damaged("it holds data after the end of the gzip stream")
        saved = self._saved
        starts = [*self._starts, self.position]

        def expand(number: int, packed: bytes) -> bytes:
            return _inflate(saved[number].copy(), packed, starts[number + 1] - starts[number])

        return Body(self._container, [*self._places, self._fed], starts, expand)


def _inflate(state: "zlib._Decompress", packed: bytes | memoryview, most: int = 0) -> bytes:
    try:
        return state.decompress(packed, most)
    except zlib.error:
        raise damaged("its gzip stream does not decompress") from None


def _octal(field: bytes) -> int:
    digits = field.strip(b" \0")
    if digits.strip(b"01234567"):
        raise damaged("a tar header has a bad number")
    return int(digits or b"0", 8)


class _Header(NamedTuple):
    name: bytes
    size: int
    kind: bytes


def _parse_header(block: bytes) -> _Header:
    checksum = block[148:156]
    if _octal(checksum) != sum(block.translate(None, b"\0")) - sum(checksum) + 8 * ord(" "):
        raise damaged("a tar header has a bad checksum")
    name = block[:100].partition(b"\0")[0]
    if block[257:263] == b"ustar\0" and (prefix := block[345:500].partition(b"\0")[0]):
        name = prefix + b"/" + name
    return _Header(name, size=_octal(block[124:136]), kind=block[156:157])


def _parse_pax(records: bytes) -> dict[bytes, bytes]:
    fields: dict[bytes, bytes] = {}
    at = 0
    for _ in range(limits.MAX_PAX_FIELDS + 1):
        if at == len(records):
            return fields
        digits = records[at : at + 8].partition(b" ")[0]
        end = at + int(digits) if digits.isdigit() else at
        key, equals, value = records[at + len(digits) + 1 : end].partition(b"=")
        if not equals or end > len(records) or not value.endswith(b"\n"):
            raise damaged("a PAX record is malformed")
        if key.startswith(b"GNU.sparse"):
            raise PackError("the pack holds a sparse file, which is not allowed.")
        fields[key] = value[:-1]
        at = end
    raise too_large("the number of a file's PAX fields", limits.MAX_PAX_FIELDS)


def _tidy_path(name: bytes) -> str:
    """Meerkat's spellings of one path. An absolute path stays so, to be refused."""
    path = name.decode(errors="surrogateescape").replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    return ("/" if path.startswith("/") else "") + "/".join(parts)


async def _hash_file(stream: _Inflater, path: str, size: int) -> FileEntry:
    offset = stream.position
    start = await stream.take(min(size, 2))
    hasher = sha256(start)
    while left := offset + size - stream.position:
        if not (piece := await stream.piece(left)):
            raise damaged("it is cut short")
        hasher.update(piece)
    return FileEntry(path, size, hasher.hexdigest(), exec=is_executable(path, start), offset=offset)


async def _scan(stream: _Inflater) -> list[FileEntry]:
    files: list[FileEntry] = []
    folders: list[str] = []
    override: dict[bytes, bytes] = {}
    kinds_seen: set[bytes] = set()  # of the records that describe the next entry
    record_bytes = 0
    while (block := await stream.take(tar.BLOCK)) != tar.END[: tar.BLOCK]:
        name, size, kind = _parse_header(block)
        if kind in (b"L", b"x"):
            record_bytes += size
            if size > limits.MAX_TAR_RECORD_BYTES:
                raise too_large("a tar record's size in bytes", limits.MAX_TAR_RECORD_BYTES)
            if record_bytes > limits.MAX_TAR_RECORDS_BYTES:
                raise too_large("the tar records' size in bytes", limits.MAX_TAR_RECORDS_BYTES)
            record = await stream.take(size)
            fields = _parse_pax(record) if kind == b"x" else {b"path": record.rstrip(b"\0")}
            if kind in kinds_seen or fields.keys() & override.keys():
                raise damaged("two tar records describe one entry")
            kinds_seen.add(kind)
            override |= fields
        else:
            name = override.get(b"path", name)
            path = _tidy_path(name)
            # Tools disagree on which size wins, and would see different files.
            if override.get(b"size", b"%d" % size) != b"%d" % size:
                raise damaged(f"{path!r} has two sizes")
            if kind == b"5" and not size:
                folders.append(path)
            elif kind in (b"0", b"\0") and not name.endswith(b"/"):
                files.append(await _hash_file(stream, path, size))
            else:
                raise PackError(
                    f"{path[:300]!r} in the pack is a link or a special file. "
                    "A pack may hold only regular files.",
                    code="bad_path",
                )
            if len(files) + len(folders) > limits.MAX_FILES:
                raise too_large("the number of files", limits.MAX_FILES)
            override = {}
            kinds_seen = set()
        if size % tar.BLOCK:
            await stream.take(-size % tar.BLOCK)
    check_spelling([path for path in folders if path])
    return files


class MeerkatArchive(Archive):
    format = "meerkat"

    @classmethod
    async def open(cls, container: Container) -> "MeerkatArchive":
        """Raises PackError."""
        stream = _Inflater(container)
        entries = await _scan(stream)
        return cls(await stream.finish(), entries)

    def __init__(self, body: Body, entries: list[FileEntry]) -> None:
        files = [entry for entry in entries if entry.path != MEERKAT_SIGNATURE]
        check_paths([entry.path for entry in files])
        super().__init__(body, files, digest_of(files))
        self._signatures = [entry for entry in entries if entry.path == MEERKAT_SIGNATURE]
        if len(self._signatures) > 1:
            raise damaged(f"{MEERKAT_SIGNATURE} occurs twice")

    async def claims(self, check: SignatureCheck) -> list[Claim]:
        if not self._signatures:
            return []
        [entry] = self._signatures
        if entry.size > limits.MAX_SIGNATURES_BYTES:
            raise too_large(f"the size of {MEERKAT_SIGNATURE}", limits.MAX_SIGNATURES_BYTES)
        content = await self.body.read(entry.offset, entry.offset + entry.size)
        return [await check_signature_file(content, self.digest, check)]

    async def check_start(self) -> None:
        """Opening hashed everything."""

    async def check_all(self, writer: Callable[[FileEntry], Write] | None = None) -> None:
        if writer:
            for entry in self.files.values():
                await self.stream(entry, writer(entry))

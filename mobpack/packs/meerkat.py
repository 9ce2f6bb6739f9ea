"""Writes Meerkat's container: one gzip member around a tar."""

import zlib
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import chain
from typing import BinaryIO

from mobpack.packs.selection import OpenFile
from mobpack_runtime.limits.packs import MAX_MEERKAT_PACK_BYTES
from mobpack_runtime.pack import FileEntry, PackError, tar
from mobpack_runtime.pack.archive import Write, check_expansion
from mobpack_runtime.pack.index import digest_of
from mobpack_runtime.pack.paths import MEERKAT_SIGNATURE
from mobpack_signing.digest import is_executable
from mobpack_signing.errors import InputError


class GzipTar:
    """Raises InputError rather than write what could not be read back."""

    def __init__(self, out: BinaryIO) -> None:
        self.position = 0
        self._packed = 0
        self._out = out
        self._gzip = zlib.compressobj(6, wbits=zlib.MAX_WBITS | 16)

    def begin(self, path: str, size: int, executable: bool) -> Write:
        """Start a file, and return what takes its content."""
        self.write(tar.padding(self.position) + tar.header(path, size, executable))
        return self.write

    def write(self, data: bytes | memoryview) -> None:
        self.position += len(data)
        self._packed += self._out.write(self._gzip.compress(data))
        try:
            check_expansion(self._packed, self.position)
            fits = self.position <= MAX_MEERKAT_PACK_BYTES
        except PackError:
            fits = False
        if not fits:
            raise InputError(
                "the content is too large, or too repetitive to tell from a decompression bomb, "
                "for Meerkat's format",
                code="too_large",
                case="too_large_for_meerkat",
            )

    def finish(self, signature: bytes | None) -> None:
        if signature:
            self.begin(MEERKAT_SIGNATURE, len(signature), False)(memoryview(signature))
        self.write(tar.padding(self.position) + tar.END)
        self._out.write(self._gzip.flush())


def write_meerkat_pack(
    out: BinaryIO,
    files: Iterable[OpenFile],
    sign: Callable[[str], bytes] | None,
    advance: Callable[[int], None],
) -> list[FileEntry]:
    """`sign` makes signature.toml from the digest."""
    archive = GzipTar(out)
    entries = []
    for path, size, start, rest in files:
        executable = is_executable(path, start)
        archive.begin(path, size, executable)
        offset = archive.position
        hasher = sha256()
        for chunk in chain([start], rest):
            hasher.update(chunk)
            archive.write(chunk)
            advance(len(chunk))
        entries.append(
            FileEntry(
                path=path, size=size, sha256=hasher.hexdigest(), exec=executable, offset=offset
            )
        )
    archive.finish(sign(digest_of(entries)) if sign else None)
    return entries

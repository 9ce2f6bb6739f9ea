"""The default `FileStore`, for a page or a `MemoryStore`: contents are streams in the `Store`.

A content's hash is known only at its end, so its stream has a name of its own. A document under
the hash then names that stream.
"""

import hashlib
import io
import os
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Collection,
    Iterator,
)
from contextlib import contextmanager
from typing import BinaryIO, TypeVar

from mobpack_runtime.errors import StoreError
from mobpack_runtime.files.ports import FileStoreError, content_is_gone
from mobpack_runtime.files.sources import even_pieces
from mobpack_runtime.ports import Store

T = TypeVar("T")

_PREFIX = "files/"
_ROW_BYTES = 1 << 20  # part of the stored format, since a reader seeks by it


def _streams(home: str) -> str:
    return f"{_PREFIX}{home}/stream/"


def _hashes(home: str) -> str:
    return f"{_PREFIX}{home}/hash/"


@contextmanager
def _using_store() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise FileStoreError(str(error), code=error.code) from error


class FilesInStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, home: str, pieces: AsyncIterable[bytes]) -> str:
        name = os.urandom(8).hex()
        stream = _streams(home) + name
        digest = hashlib.sha256()
        is_kept = False
        with _using_store():
            try:
                number = 0
                async for piece in even_pieces(pieces, _ROW_BYTES):
                    number += 1
                    digest.update(piece)
                    await self._store.commit([(stream, number, piece)], {})
                sha256 = digest.hexdigest()
                if not await self.has(home, sha256):
                    is_kept = True
                    await self._store.commit([], {_hashes(home) + sha256: name.encode()})
            finally:
                if not is_kept:
                    await self._store.erase(stream, compact=False)
        return sha256

    async def has(self, home: str, sha256: str) -> bool:
        with _using_store():
            return await self._store.get(_hashes(home) + sha256) is not None

    async def read(self, home: str, sha256: str, start: int = 0) -> AsyncGenerator[bytes, None]:
        with _using_store():
            name = await self._store.get(_hashes(home) + sha256)
            if name is None:
                raise content_is_gone(sha256)
            after, skipped = divmod(start, _ROW_BYTES)
            while rows := await self._store.read(_streams(home) + name.decode(), after, 1):
                [(after, piece)] = rows
                if len(piece) > skipped:
                    yield piece[skipped:]
                skipped = 0

    async def parse(self, home: str, sha256: str, reader: Callable[[BinaryIO], T]) -> T:
        with io.BytesIO() as file:
            async for piece in self.read(home, sha256):
                file.write(piece)
            file.seek(0)
            return reader(file)

    def local_path(self, home: str, sha256: str) -> None:
        return None

    async def copy(self, sha256: str, *, source: str, target: str) -> None:
        if not await self.has(target, sha256):
            await self.put(target, self.read(source, sha256))

    async def keep_only(self, home: str, wanted: Collection[str]) -> None:
        with _using_store():
            unwanted = []
            kept = set()
            for key, name in await self._store.scan(_hashes(home)):
                if key.removeprefix(_hashes(home)) in wanted:
                    kept.add(name.decode())
                else:
                    unwanted.append(key)
            names = await self._store.folders(_streams(home))
            unwanted += [_streams(home) + name for name in names if name not in kept]
            if unwanted:
                await self._store.erase(*unwanted, compact=False)

    async def erase(self, home: str) -> int:
        with _using_store():
            if await self._store.folders(_streams(home)):
                await self._store.erase(f"{_PREFIX}{home}/", compact=False)
        return 0

    async def homes(self) -> list[str]:
        with _using_store():
            return await self._store.folders(_PREFIX)

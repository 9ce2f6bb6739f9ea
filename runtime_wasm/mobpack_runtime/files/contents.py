"""The contents in one home, and their texts."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from functools import partial
from typing import BinaryIO

from msgspec import Struct, structs

from mobpack_runtime.documents.extraction import extract
from mobpack_runtime.documents.media_types import media_type_of
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import StoredFile
from mobpack_runtime.files.ports import FileStore
from mobpack_runtime.files.sources import joined, pieces_of
from mobpack_runtime.limits import files as limits
from mobpack_runtime.limits.documents import HEAD_BYTES


def _text_in(name: str, file: BinaryIO) -> bytes:
    return extract(name, file, max_chars=limits.MAX_TEXT_CHARS).text.encode(errors="replace")


class Contents:
    """Methods raise MobpackError."""

    def __init__(self, store: FileStore, home: str) -> None:
        self.store = store
        self.home = home

    async def add(self, name: str, pieces: AsyncIterable[bytes]) -> StoredFile:
        head = b""
        size = 0

        async def measured() -> AsyncIterator[bytes]:
            nonlocal head, size
            async for piece in pieces:
                head += piece[: HEAD_BYTES - len(head)]
                size += len(piece)
                if size > limits.MAX_FILE_BYTES:
                    raise too_large(name)
                yield piece

        sha256 = await self.store.put(self.home, measured())
        return StoredFile(sha256, size, media_type_of(name, head))

    def read(self, sha256: str, start: int = 0) -> AsyncGenerator[bytes, None]:
        return self.store.read(self.home, sha256, start)

    async def whole(self, sha256: str) -> bytes | None:
        return await joined(self.read(sha256)) if await self.store.has(self.home, sha256) else None

    def local_path(self, file: StoredFile) -> str | None:
        return self.store.local_path(self.home, file.sha256)

    async def with_text(self, name: str, file: StoredFile) -> StoredFile:
        """The file with its text stored beside it. One that has none is refused by name."""
        if file.text_sha256:
            return file
        text = await self.store.parse(self.home, file.sha256, partial(_text_in, name))
        return structs.replace(file, text_sha256=await self.store.put(self.home, pieces_of(text)))

    async def text(self, file: StoredFile) -> str:
        """Of a file that `with_text` gave."""
        return (await joined(self.read(file.text_sha256))).decode()

    async def copy_from(self, other: "Contents", file: StoredFile) -> None:
        for sha256 in filter(None, (file.sha256, file.text_sha256)):
            await self.store.copy(sha256, source=other.home, target=self.home)


class Held(Struct):
    """A file, and the home that holds it."""

    contents: Contents
    file: StoredFile

    async def text(self, name: str) -> str:
        """From then on `file` refers to its text. Raises MobpackError."""
        self.file = await self.contents.with_text(name, self.file)
        return await self.contents.text(self.file)


def too_large(name: str) -> InputError:
    limit = limits.MAX_FILE_BYTES
    message = f"{name} has more than {limit:,} bytes; split it"
    return InputError(message, code="file_too_large", file=name, limit=limit)

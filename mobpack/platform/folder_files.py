"""The `FileStore` port on real files, in a folder beside the run store and with its permissions."""

import asyncio
import errno
import hashlib
import os
import re
import shutil
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Collection,
    Iterator,
)
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from mobpack_runtime.files.ports import FileStoreError, content_is_gone
from mobpack_runtime.files.sources import even_pieces
from mobpack_runtime.limits.files import PIECE_BYTES

T = TypeVar("T")

_HASH = re.compile("[0-9a-f]{64}")
_SMALL_BYTES = 64 << 10  # which take less time to move than a thread takes to answer
_LABEL = "home"  # a file that names its folder's home; written first and removed last


class FilesInFolder:
    def __init__(self, store_path: Path) -> None:
        self._store_path = store_path.absolute()
        self._root = self._store_path.with_name(store_path.name + "-files")

    def _folder(self, home: str) -> Path:
        """By a hash, since two mobs' names may differ only by case."""
        return self._root / hashlib.sha256(home.encode()).hexdigest()[:32]

    def _path(self, home: str, sha256: str) -> Path:
        if not _HASH.fullmatch(sha256):
            raise content_is_gone(ascii(sha256))
        return self._folder(home) / sha256

    @contextmanager
    def _using_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message = f"there is no room for a file in {self._root}; free some space"
                raise FileStoreError(message, code="store_full") from None
            raise FileStoreError(f"cannot use {self._root}: {error.strerror}") from None

    async def _in_thread(self, work: Callable[[], T]) -> T:
        """A thread cannot be cancelled, so it is waited for before anyone tidies up after it."""
        running = asyncio.ensure_future(asyncio.to_thread(work))
        with self._using_disk():
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                with suppress(Exception):
                    await running
                raise

    async def _transfer(self, size: int, work: Callable[[], T]) -> T:
        """For reading or writing `size` bytes with no sync."""
        if size > _SMALL_BYTES:
            return await self._in_thread(work)
        await asyncio.sleep(0)  # so that many small files hold nobody up
        with self._using_disk():
            return work()

    def _mode(self) -> int:
        return self._store_path.stat().st_mode & 0o666

    def _create(self, path: Path) -> BinaryIO:
        return open(path, "wb", opener=partial(os.open, mode=self._mode()))

    def _make_home(self, home: str) -> None:
        folder = self._folder(home)
        if (folder / _LABEL).exists():
            return
        mode = self._mode()
        for each in (self._root, folder):
            each.mkdir(mode=mode | (mode & 0o444) >> 2, exist_ok=True)  # who reads may enter
            _sync_folder(each.parent)
        with self._create(folder / _LABEL) as label:
            label.write(home.encode())
            _sync(label)

    async def put(self, home: str, pieces: AsyncIterable[bytes]) -> str:
        temporary = self._folder(home) / f"{os.urandom(8).hex()}.part"
        digest = hashlib.sha256()
        with self._using_disk():
            if not (self._folder(home) / _LABEL).exists():
                await self._in_thread(partial(self._make_home, home))
            file = self._create(temporary)

        def write(piece: bytes) -> None:
            digest.update(piece)
            file.write(piece)

        def finish() -> None:
            target = self._path(home, digest.hexdigest())
            if not target.exists():
                _sync(file)
                file.close()
                temporary.replace(target)
            _sync_folder(target.parent)

        try:
            async for piece in even_pieces(pieces, PIECE_BYTES):
                await self._transfer(len(piece), partial(write, piece))
            await self._in_thread(finish)
        finally:
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                temporary.unlink()
        return digest.hexdigest()

    async def has(self, home: str, sha256: str) -> bool:
        with self._using_disk():
            return self._path(home, sha256).exists()

    def _open(self, home: str, sha256: str) -> BinaryIO:
        with self._using_disk():
            try:
                return self._path(home, sha256).open("rb")
            except FileNotFoundError:
                raise content_is_gone(sha256) from None

    async def read(self, home: str, sha256: str, start: int = 0) -> AsyncGenerator[bytes, None]:
        with self._open(home, sha256) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(min(start, size))
            read_piece = partial(file.read, PIECE_BYTES)
            while piece := await self._transfer(size - file.tell(), read_piece):
                yield piece

    async def parse(self, home: str, sha256: str, reader: Callable[[BinaryIO], T]) -> T:
        def parse() -> T:
            with self._open(home, sha256) as file:
                return reader(file)

        return await asyncio.to_thread(parse)

    def local_path(self, home: str, sha256: str) -> str:
        return str(self._path(home, sha256))

    async def copy(self, sha256: str, *, source: str, target: str) -> None:
        def link() -> bool:
            self._make_home(target)
            try:
                os.link(self._path(source, sha256), self._path(target, sha256))
            except FileExistsError:
                pass
            except OSError:  # FAT and some network file systems have no links
                return False
            _sync_folder(self._folder(target))
            return True

        if not await self._in_thread(link):
            await self.put(target, self.read(source, sha256))

    async def keep_only(self, home: str, wanted: Collection[str]) -> None:
        if self._folder(home).exists():
            await self._in_thread(partial(_remove_contents, self._folder(home), wanted))

    async def erase(self, home: str) -> int:
        folder = self._folder(home)

        def erase() -> int:
            freed = _remove_contents(folder, ())
            with suppress(FileNotFoundError):  # another process is erasing it too
                shutil.rmtree(folder)
            _sync_folder(self._root)
            return freed

        return await self._in_thread(erase) if folder.exists() else 0

    async def homes(self) -> list[str]:
        def read_labels() -> list[str]:
            labels = []
            for label in self._root.glob(f"*/{_LABEL}"):
                with suppress(FileNotFoundError):
                    labels.append(label.read_bytes().decode(errors="replace"))
            return sorted(filter(None, labels))

        return await self._in_thread(read_labels)


def _remove_contents(folder: Path, wanted: Collection[str]) -> int:
    freed = 0
    for path in folder.glob("*"):
        if path.name != _LABEL and path.name not in wanted:
            with suppress(FileNotFoundError):
                freed += path.stat().st_size
                path.unlink()
    return freed


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """A new name survives a power cut only then. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

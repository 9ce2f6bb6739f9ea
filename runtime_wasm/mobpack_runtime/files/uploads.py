"""Files that are stored before their run is.

Each has a home of its own, named for a lock that this process holds. So what a process leaves
behind when it dies can be told from what another is still using.
"""

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress

from mobpack_runtime.errors import InputError
from mobpack_runtime.files.contents import Contents, Held
from mobpack_runtime.files.names import safe_name
from mobpack_runtime.files.ports import FileStore, FileStoreError
from mobpack_runtime.files.sources import NewFile, Upload
from mobpack_runtime.limits import files as limits
from mobpack_runtime.ports import Store
from mobpack_runtime.tasks import BackgroundTasks

_MARK = "~"  # no mob's id starts so


class Staged(Held):
    upload: Upload


def is_upload_home(home: str) -> bool:
    return home.startswith(_MARK)


def _lock_of(home: str) -> str:
    return "uploads/" + home.removeprefix(_MARK).partition("-")[0]


async def erase_abandoned_uploads(store: Store, files: FileStore) -> int:
    """Those of processes that have ended. Returns their bytes."""
    freed = 0
    for home in filter(is_upload_home, await files.homes()):
        if not await store.is_locked(_lock_of(home)):
            freed += await files.erase(home)
    return freed


class Uploads:
    """Methods raise MobpackError."""

    def __init__(self, store: Store, files: FileStore) -> None:
        self._store = store
        self._files = files
        self._home_prefix = f"{_MARK}{os.urandom(6).hex()}-"
        self._starting = asyncio.Lock()
        self._release: Callable[[], None] | None = None
        self._bytes_in: dict[str, int] = {}  # by home
        self._bytes = 0
        self._waiting: dict[str, tuple[Staged, asyncio.TimerHandle]] = {}
        self._expiring = BackgroundTasks()

    async def add(self, source: NewFile) -> Upload:
        """It is erased unless a run takes it within UPLOAD_SECONDS."""
        staged = await self.stage(source)
        self.offer(staged)
        return staged.upload

    def has(self, upload_id: str) -> bool:
        return upload_id in self._waiting

    def get(self, upload_id: str) -> Upload:
        if not self.has(upload_id):
            raise no_such_upload(upload_id)
        staged, _ = self._waiting[upload_id]
        return staged.upload

    def take(self, upload_id: str) -> Staged:
        """The caller discards it, or offers it again."""
        self.get(upload_id)
        staged, expiry = self._waiting.pop(upload_id)
        expiry.cancel()
        return staged

    def offer(self, staged: Staged) -> None:
        upload_id = staged.upload.upload_id
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(limits.UPLOAD_SECONDS, self._expire, upload_id)
        self._waiting[upload_id] = (staged, expiry)

    def _expire(self, upload_id: str) -> None:
        self._expiring.start(self.discard(self.take(upload_id)))

    async def stage(self, source: NewFile) -> Staged:
        """The caller discards it."""
        await self._start()
        if len(self._bytes_in) >= limits.MAX_WAITING_UPLOADS:
            raise _no_room()
        name = safe_name(source.name)
        contents = Contents(self._files, self._home_prefix + os.urandom(6).hex())
        self._bytes_in[contents.home] = 0
        try:
            file = await contents.add(name, self._counted(contents.home, source.pieces))
        except BaseException:
            await self._erase(contents.home)
            raise
        upload = Upload(os.urandom(16).hex(), name, file.size, file.media_type, file.sha256)
        return Staged(contents, file, upload)

    async def _start(self) -> None:
        async with self._starting:
            if self._release is None:
                self._release = await self._store.lock(_lock_of(self._home_prefix))
                await erase_abandoned_uploads(self._store, self._files)

    async def _counted(self, home: str, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        async for piece in pieces:
            self._bytes_in[home] += len(piece)
            self._bytes += len(piece)
            if self._bytes > limits.MAX_WAITING_BYTES:
                raise _no_room()
            yield piece

    async def discard(self, staged: Staged) -> None:
        await self._erase(staged.contents.home)

    async def _erase(self, home: str) -> None:
        self._bytes -= self._bytes_in.pop(home, 0)
        with suppress(FileStoreError):  # it counts as abandoned once this process has ended
            await self._files.erase(home)

    async def close(self) -> None:
        for upload_id in list(self._waiting):
            await self.discard(self.take(upload_id))
        await self._expiring.wait()
        if self._release is not None:
            self._release()
            self._release = None


def no_such_upload(upload_id: str) -> InputError:
    return InputError(
        f"there is no upload {upload_id[:40]!a}; it was used or has expired, so upload the file "
        "again",
        code="upload_not_found",
    )


def _no_room() -> InputError:
    return InputError(
        f"{limits.MAX_WAITING_UPLOADS:,} files of {limits.MAX_WAITING_BYTES:,} bytes together may "
        "wait for their runs; start those, or send less",
        code="file_too_large",
    )

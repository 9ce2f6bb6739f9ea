"""A run's files for a placed member. Contents cross in pieces, and each side checks their hash."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

from mobpack.hosts import protocol
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.files import FileChanges, FileTable, StoredFile
from mobpack_runtime.files.calls import Bases, RunFiles, hash_of
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.files.names import check_output_path
from mobpack_runtime.files.ports import content_is_gone

# Asks the controller within a turn: the kind of call, the answer's type, then the call's fields.
Ask = Callable[..., Awaitable[Any]]


async def _piece(contents: Contents, sha256: str, offset: int) -> bytes:
    async with aclosing(contents.read(sha256, offset)) as pieces:
        return await anext(pieces, b"")


def _altered() -> MobError:
    return MobError("a file changed on its way between hosts", code="altered")


class FetchedFiles:
    """The host's end, a `RunFiles`. It keeps what it has fetched while its mob is open."""

    is_beside_mob = False

    def __init__(self, contents: Contents, ask: Ask, run: str) -> None:
        self.contents = contents
        self.run = run
        self._ask = ask
        self._fetching = asyncio.Lock()

    async def _answer(self, kind: type[protocol.InTurn], answer: Any, *fields: object) -> Any:
        """A failed call is made again, so a refusal comes as an answer."""
        got = await self._ask(kind, protocol.Refusal | answer, *fields)
        if isinstance(got, protocol.Refusal):
            raise MobError(got.message, code=got.code)
        return got

    async def table(self) -> Mapping[str, StoredFile]:
        table: FileTable = await self._answer(protocol.ListFiles, FileTable)
        return table

    async def fetch(self, sha256: str) -> None:
        store = self.contents.store
        home = self.contents.home
        async with self._fetching:
            is_here = await store.has(home, sha256)
            if not is_here and await store.put(home, self._pieces(sha256)) != sha256:
                raise _altered()

    async def _pieces(self, sha256: str) -> AsyncIterator[bytes]:
        offset = 0
        while piece := await self._answer(protocol.ReadFile, bytes, sha256, offset):
            offset += len(piece)
            yield piece

    async def record(self, changes: FileChanges, bases: Bases) -> None:
        """The controller has committed them before this host records the call's result."""
        hashes = {
            path: hash_of(file)
            for path, file in changes.items()
            if not (file and file.text_sha256)  # a text that was taken out here stays here
        }
        is_recorded = not hashes
        while not is_recorded:  # a controller that has restarted needs them again
            for path, sha256 in hashes.items():
                if sha256 is not None:
                    await self._hand_over(path, sha256)
            is_recorded = await self._answer(protocol.RecordFiles, bool, hashes, dict(bases))

    async def _hand_over(self, path: str, sha256: str) -> None:
        offset: int | None = 0
        while offset is not None:
            piece = await _piece(self.contents, sha256, offset)
            offset = await self._answer(protocol.WriteFile, int | None, path, sha256, offset, piece)


class _Arriving:
    """One content that a host is sending."""

    def __init__(self, contents: Contents, path: str) -> None:
        self._pieces: asyncio.Queue[bytes] = asyncio.Queue(1)
        self.size = 0
        self.stored = asyncio.create_task(contents.add(path, self._as_they_come()))

    async def _as_they_come(self) -> AsyncIterator[bytes]:
        while piece := await self._pieces.get():
            yield piece

    async def add(self, piece: bytes) -> None:
        """An empty piece is the last."""
        adding = asyncio.create_task(self._pieces.put(piece))
        self.size += len(piece)
        await asyncio.wait([adding, self.stored], return_when=asyncio.FIRST_COMPLETED)
        adding.cancel()


class ServedFiles:
    """The controller's end, for one turn. A host gets only files of that turn's run."""

    def __init__(self, run: RunFiles) -> None:
        self._run = run
        self._readable: set[str] = set()
        self._arriving: dict[tuple[str, str], _Arriving] = {}  # by path and hash
        self._last_recorded: object = None

    async def answer(self, call: protocol.FileCall) -> object:
        try:
            match call:
                case protocol.ReadFile():
                    return await self._read(call)
                case protocol.WriteFile():
                    return await self._write(call)
                case protocol.RecordFiles():
                    return await self._record(call)
            return await self._run.table()
        except MobpackError as error:
            return protocol.Refusal(error.code, str(error))

    async def _read(self, call: protocol.ReadFile) -> bytes:
        if call.sha256 not in self._readable:
            for file in (await self._run.table()).values():
                self._readable.update(filter(None, (file.sha256, file.text_sha256)))
        if call.sha256 not in self._readable or call.offset < 0:
            raise content_is_gone(call.sha256)
        return await _piece(self._run.contents, call.sha256, call.offset)

    async def _write(self, call: protocol.WriteFile) -> int | None:
        """The offset to go on from, or None once the whole is stored."""
        check_output_path(call.path)
        key = (call.path, call.sha256)
        if key not in self._arriving:
            self._arriving[key] = _Arriving(self._run.contents, call.path)
        arriving = self._arriving[key]
        if not arriving.stored.done():
            if call.offset != arriving.size:
                return arriving.size
            await arriving.add(call.piece)
            if call.piece and not arriving.stored.done():
                return arriving.size
        try:
            if (await asyncio.shield(arriving.stored)).sha256 != call.sha256:
                raise _altered()
        except MobpackError:
            self._arriving.pop(key, None)
            raise
        return None

    async def _record(self, call: protocol.RecordFiles) -> bool:
        if call.bases and (call.hashes, call.bases) == self._last_recorded:
            return True  # its answer was lost, and it would conflict with itself
        changes: FileChanges = {}
        for path, sha256 in call.hashes.items():
            check_output_path(path)
            if sha256 is None:
                changes[path] = None
            elif (arriving := self._arriving.get((path, sha256))) and arriving.stored.done():
                changes[path] = arriving.stored.result()
            else:
                return False
        await self._run.record(changes, call.bases)
        self._last_recorded = (call.hashes, call.bases)
        return True

    async def close(self) -> None:
        for arriving in self._arriving.values():
            arriving.stored.cancel()
        await asyncio.gather(
            *(arriving.stored for arriving in self._arriving.values()), return_exceptions=True
        )

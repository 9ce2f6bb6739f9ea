"""Keeping a runner's `out/` in step with its run, and taking what a call changed there."""

import asyncio
from binascii import a2b_base64, b2a_base64
from collections.abc import AsyncIterator, Mapping

from msgspec import structs

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.files import IN, StoredFile
from mobpack_runtime.files.calls import CallFiles, conflict_over, hash_of
from mobpack_runtime.files.names import check_output_path
from mobpack_runtime.files.tables import check_totals
from mobpack_runtime.limits.files import PIECE_BYTES
from mobpack_runtime.tools.python.runners import Change, Runner
from mobpack_runtime.tools.python.secret_files import Masking

_PIECE_OVERHEAD = 32


async def show(runner: Runner, files: CallFiles, table: Mapping[str, StoredFile]) -> bool:
    """False if the runner has other inputs, which cannot change. Raises MobpackError."""
    shown = runner.shown
    if table == shown:
        return True
    differing = {path: file for path, file in table.items() if shown.get(path) is not file}
    gone = sorted(shown.keys() - table.keys())
    new = [path for path, file in differing.items() if hash_of(shown.get(path)) != file.sha256]
    if any(path.startswith(IN) for path in (*gone, *new)):
        return False
    placing = _Placing(runner)
    for path in gone:
        await placing.add(path, 0, None)
    for path in new:
        offset = 0
        async for piece in files.read(differing[path]):
            await placing.add(path, offset, piece)
            offset += len(piece)
        if not offset:
            await placing.add(path, 0, b"")
    await placing.send()
    for path in gone:
        del shown[path]
    shown.update(differing)
    return True


class _Placing:
    """Many small files travel in one request."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._pieces: list[tuple[str, int, bytes | None]] = []
        self._size = 0

    async def add(self, path: str, offset: int, piece: bytes | None) -> None:
        self._pieces.append((path, offset, piece))
        self._size += len(path) + len(piece or b"") + _PIECE_OVERHEAD
        if self._size >= PIECE_BYTES:
            await self.send()

    async def send(self) -> None:
        pieces = [
            (path, offset, None if piece is None else b2a_base64(piece).decode())
            for path, offset, piece in self._pieces
        ]
        self._pieces = []
        self._size = 0
        if pieces:
            await self._runner.ask_about_files({"place": pieces})


async def take(
    runner: Runner, files: CallFiles, changes: Mapping[str, Change | None], settling: asyncio.Lock
) -> None:
    """Hand a call's changes to `files`, whose commit must come next. Raises MobpackError."""
    for path in changes:
        if (masked := runner.without_secrets(path)) != path:
            raise ToolError(f"the name {masked} holds a secret; choose another")
        check_output_path(path)
    check_totals(len(changes), sum(change.size for change in changes.values() if change))
    before = {path: runner.shown.pop(path, None) for path in changes}
    written = {}
    for path, change in changes.items():
        if change is None:
            files.remove(path)
        else:
            written[path] = await _store(runner, files, path, change.size)
    async with settling:
        table = await files.table()
        for path, change in changes.items():
            if change is None or change.kind == "replaced":
                continue
            files.builds_on(path, table.get(path))
            if hash_of(table.get(path)) != hash_of(before[path]):
                await _reconcile(files, path, change, before[path], written[path])
        await files.commit_if_apart()


async def _store(runner: Runner, files: CallFiles, path: str, size: int) -> StoredFile:
    pieces = _pieces(runner, path, size)
    if not runner.secret_marks:
        runner.shown[path] = await files.write(path, pieces)
        return runner.shown[path]
    masking = Masking(path, runner.secret_marks)
    file = await files.write(path, masking.apply(pieces))
    # The runner's own copy has the secret. With no hash, it is replaced before the next call.
    runner.shown[path] = structs.replace(file, sha256="") if masking.has_masked else file
    return file


async def _pieces(runner: Runner, path: str, size: int) -> AsyncIterator[bytes]:
    for offset in range(0, size, PIECE_BYTES):
        request = {"fetch": path, "offset": offset, "size": PIECE_BYTES}
        try:
            piece = a2b_base64(await runner.ask_about_files(request))
        except ValueError:
            piece = b""
        if len(piece) != min(PIECE_BYTES, size - offset):
            raise ToolError(f"{path} changed after the call had returned; finish it first")
        yield piece


async def _reconcile(
    files: CallFiles, path: str, change: Change, before: StoredFile | None, own: StoredFile
) -> None:
    """Another call has changed the file meanwhile. The outcome is as if that had come first."""
    if change.kind == "edited":
        raise conflict_over(path)
    theirs = (await files.table()).get(path)

    async def both() -> AsyncIterator[bytes]:
        if theirs is not None:
            async for piece in files.read(theirs):
                yield piece
        async for piece in files.read(own, start=before.size if before else 0):
            yield piece

    await files.write(path, both())

"""The methods that bring files in and take them out, a piece to a frame."""

import codecs
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Annotated, Any

from msgspec import Meta

from mobpack_runtime.errors import InputError
from mobpack_runtime.files import RunFile
from mobpack_runtime.files.sources import NewFile, Upload
from mobpack_runtime.limits.files import DEFAULT_RPC_PIECE_BYTES, MAX_RPC_PIECE_BYTES
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import GivenFile, Index, OfMob
from mobpack_runtime.rpc.table import RPC_ONLY, Params, Result, method
from mobpack_runtime.runs.file_outputs import RunOutputs


class UploadFile(Params, frozen=True):
    name: str
    data: bytes


class JoinUploads(Params, frozen=True):
    name: str
    upload_ids: list[str]


class FilesOfRun(Params, frozen=True):
    run_id: str


class ReadFile(Params, frozen=True, kw_only=True):
    name: str
    offset: Index = 0
    limit: Annotated[int, Meta(ge=4, le=MAX_RPC_PIECE_BYTES)] = DEFAULT_RPC_PIECE_BYTES
    as_text: bool = False


class ReadRunFile(ReadFile, frozen=True):
    run_id: str


class ReadMobFile(ReadFile, frozen=True):
    mob_id: str


class FileList(Result):
    files: list[RunFile]


class GivenInput(Result):
    params: dict[str, Any]
    files: list[RunFile]


class FilePiece(Result):
    data: bytes | None
    text: str | None
    next_offset: int | None
    sha256: str  # of the whole, which changes if a run that goes on replaces the file


def sources_of(c: Connection, given: GivenFile | Sequence[GivenFile]) -> list[NewFile | Upload]:
    """Raises InputError."""
    return [_source_of(c, file) for file in ([given] if isinstance(given, GivenFile) else given)]


def _source_of(c: Connection, given: GivenFile) -> NewFile | Upload:
    match given:
        case GivenFile(upload_id=str(upload_id), name=None, text=None, data=None):
            return c.get_upload(upload_id)
        case GivenFile(upload_id=None, name=str(name), text=str(text), data=None):
            return NewFile.of(name, text.encode(errors="replace"))
        case GivenFile(upload_id=None, name=str(name), text=None, data=bytes(data)):
            return NewFile.of(name, data)
    raise InputError(
        "a file is {upload_id}, {name, text}, or {name, data} with data in base64",
        code="invalid_params",
    )


@method("file/upload", "send_command", RPC_ONLY, guests=True)
async def file_upload(c: Connection, p: UploadFile) -> Upload:
    """Store a file, or one piece of a large one, for a run that starts within the hour."""
    return await c.add_upload(NewFile.of(p.name, p.data))


@method("file/join", "send_command", RPC_ONLY, guests=True)
async def file_join(c: Connection, p: JoinUploads) -> Upload:
    """Make one upload of several, which this uses up."""
    uploads = c.runtime.uploads

    async def pieces() -> AsyncIterator[bytes]:
        for upload_id in p.upload_ids:
            staged = uploads.take(upload_id)
            try:
                async for piece in staged.contents.read(staged.file.sha256):
                    yield piece
            finally:
                await uploads.discard(staged)

    for upload_id in p.upload_ids:
        c.get_upload(upload_id)  # before any is used up
    return await c.add_upload(NewFile(p.name, pieces()))


@method("run/files", "read_history", rest="GET /v1/runs/{run_id}/files", mcp=True, guests=True)
async def run_files(c: Connection, p: FilesOfRun) -> FileList:
    """The files that a run has written."""
    return FileList((await c.runtime.runs.open_files(p.run_id)).files)


@method("run/read_file", "read_history", mcp=True, guests=True)
async def run_read_file(c: Connection, p: ReadRunFile) -> FilePiece:
    """A piece of one of those, as base64 `data` or with `as_text` as `text`."""
    return await _piece_of(await c.runtime.runs.open_files(p.run_id), p)


@method("run/input", "read_history", RPC_ONLY, guests=True)
async def run_input(c: Connection, p: FilesOfRun) -> GivenInput:
    """The parameters that a run was given, and the files that they name."""
    given = await c.runtime.runs.open_input(p.run_id)
    return GivenInput(params=given.params, files=given.files.files)


@method("run/read_input", "read_history", RPC_ONLY, guests=True)
async def run_read_input(c: Connection, p: ReadRunFile) -> FilePiece:
    """A piece of one of those, as base64 `data` or with `as_text` as `text`."""
    return await _piece_of((await c.runtime.runs.open_input(p.run_id)).files, p)


@method("mob/files", "read_history", rest="GET /v1/mobs/{mob_id}/files", guests=True)
async def mob_files(c: Connection, p: OfMob) -> FileList:
    """The files that a mob's members have written outside any run."""
    return FileList((await c.runtime.open_files(p.mob_id)).files)


@method("mob/read_file", "read_history", guests=True)
async def mob_read_file(c: Connection, p: ReadMobFile) -> FilePiece:
    """A piece of one of those, as base64 `data` or with `as_text` as `text`."""
    return await _piece_of(await c.runtime.open_files(p.mob_id), p)


async def _piece_of(outputs: RunOutputs, p: ReadFile) -> FilePiece:
    file = outputs.get(p.name)
    data = b""
    async with aclosing(outputs.read(p.name, p.offset)) as pieces:
        while len(data) < p.limit and (piece := await anext(pieces, b"")):
            data += piece[: p.limit - len(data)]
    text = None
    end = p.offset + len(data)
    if p.as_text:
        text, used = codecs.utf_8_decode(data, "replace", end >= file.size)
        end = p.offset + used
    return FilePiece(
        data=None if p.as_text else data,
        text=text,
        next_offset=end if end < file.size else None,
        sha256=file.sha256,
    )

"""A run's files, as the Blobs that a page gives and gets. They pass a piece at a time."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress

import js
from pyodide.ffi import JsException, to_js

from mobpack_runtime.browser.ffi import Js
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.sources import NewFile
from mobpack_runtime.files.uploads import Uploads
from mobpack_runtime.limits.files import PIECE_BYTES


async def _pieces_of(file: Js) -> AsyncIterator[bytes]:
    for start in range(0, max(file.blob.size, 1), PIECE_BYTES):
        try:
            buffer = await file.blob.slice(start, start + PIECE_BYTES).arrayBuffer()
        except JsException:
            raise InputError(
                f"cannot read {file.name}, which may be a folder or have changed; choose it again",
                code="file_unreadable",
                name=file.input,
                file=file.name,
            ) from None
        yield buffer.to_bytes()


@asynccontextmanager
async def uploaded(uploads: Uploads, sent: Js) -> AsyncIterator[dict[str, list[dict[str, str]]]]:
    """The `files` of a `run/start`. What no run has taken in the block is erased."""
    files: dict[str, list[dict[str, str]]] = {}
    upload_ids = []
    try:
        for file in sent:
            upload = await uploads.add(NewFile(file.name, _pieces_of(file)))
            upload_ids.append(upload.upload_id)
            files.setdefault(file.input, []).append({"upload_id": upload.upload_id})
        yield files
    finally:
        for upload_id in upload_ids:
            with suppress(InputError):  # the run has it
                await uploads.discard(uploads.take(upload_id))


async def blob_of(pieces: AsyncIterable[bytes]) -> Js:
    """Its type is one that no browser shows, since its address would have the site's origin."""
    parts = [js.Blob.new(to_js([piece])) async for piece in pieces]
    return js.Blob.new(to_js(parts), type="application/octet-stream")

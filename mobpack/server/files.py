"""Files over HTTP, streamed in both directions."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from mobpack.server.callers import Client
from mobpack.server.guard import JSON, client_of
from mobpack.server.service import DrainingError, Service
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.contents import too_large
from mobpack_runtime.files.names import safe_name
from mobpack_runtime.files.sources import NewFile
from mobpack_runtime.limits import files as limits
from mobpack_runtime.store.journal import encode

UPLOAD_PATH = "/v1/uploads"
RUN_FILE_PATH = "/v1/runs/{run_id}/files/{name}"
MOB_FILE_PATH = "/v1/mobs/{mob_id}/files/{name}"
BYTES = "application/octet-stream"

# A model or a tool wrote it, so no browser may show it with this server's origin.
_NEVER_A_PAGE = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
}


def file_routes(service: Service) -> list[Route]:
    downloads = [
        Route(path.replace("{name}", "{name:path}"), partial(_download, service))
        for path in (RUN_FILE_PATH, MOB_FILE_PATH)
    ]
    return [Route(UPLOAD_PATH, partial(_upload, service), methods=["POST"]), *downloads]


async def _upload(service: Service, request: Request) -> Response:
    client = client_of(request)
    await client.refresh("file/upload")
    if service.draining or service.stopped.done():
        raise DrainingError
    name = request.query_params.get("name")
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    if not name or is_form:
        raise InputError(
            "send the file itself as the body, and its name in the query: ?name=contract.pdf",
            code="invalid_params",
        )
    if int(request.headers.get("content-length", 0)) > limits.MAX_FILE_BYTES:
        raise too_large(safe_name(name))
    upload = await client.rest.add_upload(NewFile(name, _body_of(request)))
    return Response(encode(upload), media_type=JSON)


async def _body_of(request: Request) -> AsyncIterator[bytes]:
    pieces = request.stream()
    while True:
        try:
            async with asyncio.timeout(limits.UPLOAD_SILENCE_SECONDS):
                piece = await anext(pieces, None)
        except (TimeoutError, ClientDisconnect):
            raise InputError("the file did not arrive whole", code="request_timeout") from None
        if piece is None:
            return
        client_of(request).require_in_force()
        yield piece


async def _download(service: Service, request: Request) -> Response:
    owner: dict[str, Any] = dict(request.path_params)
    name = owner.pop("name")
    client = client_of(request)
    connection = client.rest
    if "run_id" in owner:
        await connection.call("run/files", owner)  # for its checks of authority
        outputs = await service.runtime.runs.open_files(owner["run_id"])
    else:
        await connection.call("mob/files", owner)
        outputs = await service.runtime.open_files(owner["mob_id"])
    file = outputs.get(name)
    headers = _NEVER_A_PAGE | {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(safe_name(name), safe='')}",
        "Content-Length": str(file.size),
        "ETag": f'"{file.sha256}"',
    }
    if request.method == "HEAD":
        return Response(headers=headers, media_type=BYTES)
    pieces = outputs.read(name)
    first = await anext(pieces, b"")  # while a failure can still be a refusal
    return StreamingResponse(_after(first, pieces, client), headers=headers, media_type=BYTES)


async def _after(
    first: bytes, rest: AsyncGenerator[bytes, None], client: Client
) -> AsyncIterator[bytes]:
    async with aclosing(rest):
        yield first
        async for piece in rest:
            if client.ended.done():  # its reader sees that the file is short of its length
                return
            yield piece

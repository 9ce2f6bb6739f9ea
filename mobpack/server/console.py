"""The console of a web bundle, as a client of `POST /rpc`."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import PurePosixPath

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from mobpack_runtime.errors import MobpackError

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>mobpack</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="console/page.css">
<script type="module" src="console/console.js"></script>
<mob-console endpoint="rpc"></mob-console>
<noscript>The console needs JavaScript.</noscript>
</html>
"""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}


class Console:
    """Its libraries are downloaded only once somebody wants them."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._stop = threading.Event()
        self._files: asyncio.Future[dict[str, bytes] | str] | None = None

    async def files(self) -> dict[str, bytes] | str:
        """Or why there are none."""
        if self._files is None:
            self._files = asyncio.ensure_future(asyncio.to_thread(self._assemble))
        assembling = self._files
        files = await asyncio.shield(assembling)
        if isinstance(files, str) and self._files is assembling:
            self._files = None  # the next visit tries again
        return files

    def close(self) -> None:
        """Ends a download, whose thread the process would wait for."""
        self._stop.set()

    def _assemble(self) -> dict[str, bytes] | str:
        from mobpack.web.console import console_files
        from mobpack.web.downloads import Downloads

        try:
            files = console_files(Downloads(None, self._say, self._stop))[0]
        except (MobpackError, OSError) as error:
            excuse = (
                "There is no console, because its libraries could not be downloaded. "
                "Mend that and load this page again. The API works without it."
            )
            self._say(f"{excuse}\n{error}")
            return excuse
        return files | {"index.html": _PAGE.encode(), "page.css": b"body { margin: 0; }"}

    async def serve(self, request: Request) -> Response:
        files = await self.files()
        name = request.path_params.get("name", "index.html")
        if isinstance(files, str):
            return PlainTextResponse(files, 503)
        if name not in files:
            return PlainTextResponse("The console has no such file.", 404)
        media_type = _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
        return Response(files[name], headers=_HEADERS, media_type=media_type)

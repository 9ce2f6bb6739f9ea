"""`web serve`: a site on loopback, with byte ranges and the precompressed copies."""

import asyncio
import hashlib
import os
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Unpack

import msgspec
from aiohttp import web
from aiohttp.typedefs import Middleware

from mobpack.platform.kept_tokens import kept_token
from mobpack.web import proxy as proxying
from mobpack.web.building import SiteOptions, build_site
from mobpack.web.folder import SITE_FILE
from mobpack_runtime.browser.site_file import HASHED, ProxyAccess
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.web import MAX_PROXY_REQUEST_BYTES
from mobpack_runtime.providers.catalog import Endpoint

DEFAULT_PORT = 8000

# Python's own table takes these from the registry on Windows, where they are often wrong.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm"}
_HOSTS = ("localhost", "127.0.0.1")

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def serve_site(
    path: str | os.PathLike[str],
    *,
    port: int | None = None,
    proxy: Mapping[str, Endpoint] | None = None,
    new_token: bool = False,
    progress: Callable[[str], None] = lambda _: None,
    explain: Callable[[MobpackError], str] = str,
    **options: Unpack[SiteOptions],
) -> AsyncIterator[str]:
    """Serve a built site while the block lasts, and give its URL. Raises MobpackError.

    A pack or source folder is built with `options` first, and again when a page is loaded after a
    change. `proxy` holds the providers to forward to, and only a browser that has opened the URL
    gets the site. That URL's secret is kept for `path` until `new_token` replaces it. With no
    `port`, it is 8000 or any free one. `explain` words the error of a rebuild that fails.
    """
    if new_token and proxy is None:
        raise InputError("only a proxy has a token to replace", case="no_token_to_renew")
    path = Path(path)
    app = web.Application(middlewares=[_only_loopback], client_max_size=MAX_PROXY_REQUEST_BYTES)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        site = _Site(path, explain)
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}/"
        if proxy is not None:
            secret = kept_token(f"web serve {path.resolve()}", renew=new_token)
            # The page's scripts can read the token, and must not learn the link from it.
            token = hashlib.sha256(secret.encode()).hexdigest()
            forwarder = proxying.Proxy(proxy, token)
            stack.push_async_callback(forwarder.http.close)
            site.proxy = ProxyAccess(sorted(proxy), forwarder.token)
            app.middlewares.append(_only_invited(f"mobpack-{port}", secret))
            url += f"?access={secret}"
            app.router.add_post(proxying.ROUTE, forwarder.forward)
        if not (path / SITE_FILE).is_file():
            site.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mobpack-")))
            site.rebuilder = _Rebuilder(path, site.folder, options, progress)
            await site.rebuilder.refresh()
        elif any(options.values()):
            raise InputError(f"{path} is built already", case="site_is_built")
        if proxy is not None and msgspec.json.decode((site.folder / SITE_FILE).read_bytes()).get(
            "seal"
        ):
            raise InputError("a sealed site has no network, so it cannot use the proxy")
        app.router.add_get("/{path:.*}", site.answer)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        yield url


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(f"cannot listen on port {port} ({error}); choose another") from None


@web.middleware
async def _only_loopback(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Any site can point a name of its own at this machine, and would then count as our origin.
    if request.host.partition(":")[0] not in _HOSTS:
        raise web.HTTPForbidden(text="Open this site as localhost or 127.0.0.1.")
    return await handler(request)


def _only_invited(cookie: str, secret: str) -> Middleware:
    """The site hands out the proxy's token, and any user of this machine can reach loopback."""

    def is_secret(given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, secret)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if is_secret(request.query.get("access", "")):
            response = web.Response(status=303, headers={"Location": "/"})
            response.set_cookie(cookie, secret, httponly=True, samesite="Lax")
            return response
        if request.method == "POST" or is_secret(request.cookies.get(cookie, "")):
            return await handler(request)  # the proxy checks a POST's token
        raise web.HTTPForbidden(text="Open the link that the server printed as it started.")

    return check


class _Rebuilder:
    def __init__(
        self, source: Path, output: Path, options: SiteOptions, progress: Callable[[str], None]
    ) -> None:
        self._build = lambda: build_site(source, output, progress=progress, **options)
        watched = (source, options.get("template"), options.get("replay"))
        self._watched = [path for path in watched if path]
        self._progress = progress
        self._built: object = None
        self._lock = asyncio.Lock()

    async def refresh(self) -> None:
        """Raises MobpackError."""
        async with self._lock:
            state = [entry for path in self._watched for entry in _stamps(path)]
            if state != self._built:
                await asyncio.to_thread(self._build)
                self._progress("Built the site" if self._built is None else "Rebuilt the site")
                self._built = state


class _Stamp(NamedTuple):
    path: Path
    modified_ns: int
    size: int


def _stamps(path: Path) -> list[_Stamp]:
    try:
        if not path.is_dir():
            status = path.stat()
            return [_Stamp(path, status.st_mtime_ns, status.st_size)]
        entries = [entry for entry in sorted(path.iterdir()) if not entry.is_symlink()]
    except FileNotFoundError:  # an editor is replacing it
        return []
    passed_over = (".git", ".venv", "node_modules")
    return [stamp for entry in entries if entry.name not in passed_over for stamp in _stamps(entry)]


class _Site:
    def __init__(self, folder: Path, explain: Callable[[MobpackError], str]) -> None:
        self.folder = folder
        self.explain = explain
        self.proxy: ProxyAccess | None = None
        self.rebuilder: _Rebuilder | None = None

    async def answer(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["path"]
        if not name or name.endswith("/"):
            name += "index.html"
        is_hashed = name.startswith(f"{HASHED}/")
        headers = {
            "Cache-Control": "max-age=31536000, immutable" if is_hashed else "no-cache",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "SAMEORIGIN",
        }
        if self.rebuilder is not None and name == "index.html":
            try:
                await asyncio.shield(self.rebuilder.refresh())
            except (MobpackError, OSError) as error:
                problem = self.explain(error) if isinstance(error, MobpackError) else error
                text = f"The site cannot be built. Mend this, then reload.\n\n{problem}"
                return web.Response(status=500, text=text, headers=headers)

        root = self.folder.resolve()
        is_hidden = any(part.startswith(".") for part in name.replace("\\", "/").split("/"))
        file = root if is_hidden or "\0" in name else (root / name).resolve()
        if not (file.is_relative_to(root) and os.path.isfile(file)):  # noqa: PTH113 (never raises)
            raise web.HTTPNotFound
        if name == SITE_FILE and self.proxy is not None:
            body = msgspec.json.encode(
                msgspec.json.decode(file.read_bytes()) | {"proxy": self.proxy}
            )
            headers["Cache-Control"] = "no-store"
            return web.Response(body=body, content_type="application/json", headers=headers)
        if file.suffix in _TYPES:
            headers["Content-Type"] = _TYPES[file.suffix]
        return web.FileResponse(file, headers=headers)

"""The `Http` port on `fetch`, which fails without saying why. This works the reason out."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import js
from pyodide.ffi import JsException, create_proxy

from mobpack_runtime.browser.ffi import Js, options
from mobpack_runtime.limits.web import POLICY_REPORT_SECONDS
from mobpack_runtime.ports import NetworkError


class Response:
    def __init__(self, response: Js) -> None:
        self._response = response
        self.status: int = response.status

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name) or None

    async def chunks(self) -> AsyncIterator[bytes]:
        if not self._response.body:
            return
        read = self._response.body.getReader().read
        try:
            while not (part := await read()).done:
                yield part.value.to_bytes()
        except JsException as error:
            raise NetworkError(f"the connection broke: {error.message}") from None


class FetchHttp:
    def __init__(self) -> None:
        self._forbidden: set[str] = set()  # origins that the page's policy has refused
        self._answered: set[str] = set()  # origins whose answer the page has read
        self._unreadable: set[str] = set()  # origins that once seemed to fail CORS
        if hasattr(js, "addEventListener"):  # Node, at build time, has no policy
            js.addEventListener("securitypolicyviolation", create_proxy(self._note_violation))

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[Response]:
        origin = _origin(url)
        stop = js.AbortController.new()
        try:
            init = options(
                method="POST",
                headers=dict(headers),
                body=body,
                redirect="manual",
                signal=stop.signal,
            )
            try:
                request = js.Request.new(url, init)
            except JsException:  # its message might quote the key
                raise NetworkError(
                    f"the key or URL for {origin} holds characters that a request cannot carry",
                    code="blocked",
                ) from None
            try:
                response = await js.fetch(request)
            except JsException:
                raise await self.explain(url) from None
            self._answered.add(origin)
            if response.type == "opaqueredirect":
                raise NetworkError(f"{origin} redirects; give its final URL", code="blocked")
            yield Response(response)
        finally:
            stop.abort()

    async def close(self) -> None:
        """The browser owns the connections."""

    async def explain(self, url: str) -> NetworkError:
        """Why a request to `url` got no response."""
        origin = _origin(url)
        if origin == getattr(js, "origin", None):  # it served this page, so it may be restarting
            return NetworkError(f"cannot reach {origin}", is_outage=True)
        await asyncio.sleep(POLICY_REPORT_SECONDS)
        if origin in self._forbidden:
            return NetworkError(
                f"this page's Content-Security-Policy does not allow {origin}; its author can "
                "name that endpoint when building the site",
                code="blocked",
            )
        if origin not in self._answered and (refusal := _refusal_of_plain_http(origin)):
            return NetworkError(refusal, code="blocked")
        if origin in self._answered or not await _is_reachable(url):
            return NetworkError(f"cannot reach {origin}")
        # A dropped connection looks like a CORS refusal, so only a second failure is final.
        code = "blocked" if origin in self._unreadable else None
        self._unreadable.add(origin)
        return NetworkError(
            f"{origin} answers, but its CORS rules do not let this page read the answer. Some "
            "servers do that for a wrong key. Otherwise allow this page's origin there, or "
            "serve the site with its proxy",
            code=code,
        )

    def _note_violation(self, violation: Js) -> None:
        if js.URL.canParse(violation.blockedURI):
            self._forbidden.add(_origin(violation.blockedURI))


def _origin(url: str) -> str:
    if not js.URL.canParse(url):
        raise NetworkError(f"{url!r} is not a full URL, such as https://host/v1", code="blocked")
    return str(js.URL.new(url).origin)


def _refusal_of_plain_http(origin: str) -> str | None:
    """Such a request is never sent. WebKit, the engine of Safari, spares not even loopback."""
    if not (origin.startswith("http:") and getattr(js, "origin", "").startswith("https:")):
        return None
    host = js.URL.new(origin).hostname
    if not (host in ("localhost", "[::1]") or host.startswith("127.")):
        return f"an https:// page may not call plain HTTP, as at {origin}; use an https:// address"
    agent = js.navigator.userAgent
    if "AppleWebKit" not in agent or "Chrome/" in agent:
        return None
    return (
        f"Safari does not let an https:// page call plain HTTP, even at {origin} on this computer. "
        "Open the page in Chrome, Edge or Firefox, or give the server an https:// address"
    )


async def _is_reachable(url: str) -> bool:
    try:
        await js.fetch(url, options(method="HEAD", mode="no-cors", cache="no-store"))
    except JsException:
        return False
    return True

"""The `Http` port for CPython, on aiohttp."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from mobpack.platform.aiohttp_import import import_aiohttp
from mobpack_runtime.limits.models import CONNECT_SECONDS
from mobpack_runtime.ports import HttpResponse, NetworkError

if TYPE_CHECKING:
    import ssl

    import aiohttp


class HttpClient:
    """Keeps connections open between requests. After `close` it can serve another event loop."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._proxies: dict[str, str | None] = {}

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        """Made on first use, since it reads every certificate."""
        from mobpack.platform.tls import tls_context

        return tls_context()

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[HttpResponse]:
        """Raises NetworkError."""
        # Both are slow to import, and many commands call no model.
        import_aiohttp()
        import aiohttp

        from mobpack.platform.proxies import proxy_for

        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),  # each provider has its own limit
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"user-agent": "mobpack"},
            )
        try:
            if url not in self._proxies:
                self._proxies[url] = proxy_for(url)
            proxy = self._proxies[url]
            uses_tls = proxy or url.lower().startswith("https:")
            response = await self._session.post(
                url,
                data=body,
                headers=headers,
                proxy=proxy,
                ssl=self._tls if uses_tls else True,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _network_error(error, self._proxies.get(url)) from None
        async with response:
            yield _Response(response)

    async def close(self) -> None:
        session = self._session
        self._session = None
        if session is not None:
            await session.close()


class _Response:
    def __init__(self, response: "aiohttp.ClientResponse") -> None:
        self._response = response
        self.status = response.status

    def header(self, name: str) -> str | None:
        return self._response.headers.get(name)

    async def chunks(self) -> AsyncIterator[bytes]:
        import aiohttp

        read = self._response.content.readany
        try:
            while chunk := await read():
                yield chunk
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise NetworkError("the connection broke during the reply") from None


def _network_error(error: Exception, proxy: str | None) -> NetworkError:
    """aiohttp's own messages can quote a URL or a header, password and all."""
    import aiohttp

    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it is not valid")
        advice = "add a private authority to the system's store, or set SSL_CERT_FILE"
        return NetworkError(f"the certificate was refused: {reason}; {advice}", code="blocked")
    if isinstance(error, aiohttp.ClientSSLError):
        return NetworkError("TLS failed; should the URL start with http://?", code="blocked")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        code = "blocked" if error.status < 500 else None
        return NetworkError(f"the proxy answered HTTP {error.status}", code=code)
    if isinstance(error, ValueError):
        return NetworkError("the URL, its credentials or the proxy are not valid", code="blocked")
    if isinstance(error, TimeoutError):
        reason = f"no answer within {CONNECT_SECONDS:g} s"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        reason = "the host's name was not found"
    elif isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno)
    else:
        reason = "the server closed the connection or does not speak HTTP"
    return NetworkError(f"no connection{' through the proxy' if proxy else ''}: {reason}")

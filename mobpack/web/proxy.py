"""`web serve --proxy`: the server holds the keys, and the page holds only a token for it."""

import re
import secrets
from collections.abc import Mapping

from aiohttp import web

from mobpack.platform.http import HttpClient
from mobpack.web.key_filter import KeyFilter
from mobpack_runtime.errors import InputError
from mobpack_runtime.ports import HttpResponse, NetworkError
from mobpack_runtime.providers.catalog import PROVIDERS, Endpoint
from mobpack_runtime.providers.failures import PROXY_NETWORK_ERROR

ROUTE = "/_proxy/{provider}/{path:.*}"

# Model calls only: the same key may also manage files, billing or other keys.
_MODEL_CALL = re.compile(
    r"(v1/)?(chat/completions|responses|messages)|api/chat"
    r"|(v1(beta)?/)?(models|tunedModels)/[\w.-]+:streamGenerateContent",
    re.ASCII,
)
_KEY_HEADERS = {"authorization": "Bearer {}", "x-api-key": "{}", "x-goog-api-key": "{}"}
_SENT_ON = ("content-type", "anthropic-version", "anthropic-beta")
_SENT_BACK = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


class Proxy:
    def __init__(self, endpoints: Mapping[str, Endpoint], token: str) -> None:
        """Raises InputError if there is no provider to forward to."""
        if not endpoints:
            variables = dict.fromkeys(provider.key_variables[0] for provider in PROVIDERS.values())
            raise InputError(
                f"the proxy has no provider to serve; set one of {', '.join(variables)}",
                case="idle_proxy",
            )
        self.endpoints = endpoints
        self.token = token
        self.http = HttpClient()

    async def forward(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["provider"]
        path = request.match_info["path"]
        key_header = self._key_header(request)
        if key_header is None or request.headers.get("origin") != f"http://{request.host}":
            return _error(403, "the proxy serves only its own page; open the link that it printed")
        if name not in self.endpoints or not _MODEL_CALL.fullmatch(path):
            return _error(404, "the proxy forwards only model calls, to the providers it was given")

        endpoint = self.endpoints[name]
        base_url = endpoint.base_url or PROVIDERS[name].base_url
        url = _url_of(base_url, path, wants_events="alt" in request.query)
        headers = {
            header: request.headers[header] for header in _SENT_ON if header in request.headers
        }
        if endpoint.api_key:
            headers[key_header] = _KEY_HEADERS[key_header].format(endpoint.api_key)
        response = web.StreamResponse()
        try:
            async with self.http.post(url, headers, await request.read()) as answer:
                key_filter = KeyFilter(endpoint.api_key or "", base_url)
                await _pass_on(answer, key_filter, request, response)
        except NetworkError as error:
            if not response.prepared:
                unreached = f"the proxy cannot reach {name}: {error}"
                return _error(502, unreached, type=PROXY_NETWORK_ERROR, code=error.code)
            if request.transport is not None:
                request.transport.close()  # the page must not take a broken stream for a whole one
        return response

    def _key_header(self, request: web.Request) -> str | None:
        """The header in which the page sent the token, as it would a key."""
        for header, form in _KEY_HEADERS.items():
            sent = request.headers.get(header, "")
            if sent.isascii() and secrets.compare_digest(sent, form.format(self.token)):
                return header
        return None


def _url_of(base_url: str, path: str, *, wants_events: bool) -> str:
    base, _, base_query = base_url.partition("?")
    base = base.rstrip("/")
    if path.startswith(("v1/", "api/")):
        base = base.removesuffix("/v1")
    query = "&".join(filter(None, [base_query, "alt=sse" if wants_events else ""]))
    return f"{base}/{path}?{query}" if query else f"{base}/{path}"


async def _pass_on(
    answer: HttpResponse, key_filter: KeyFilter, request: web.Request, response: web.StreamResponse
) -> None:
    """Raises NetworkError."""
    key_filter.is_error = answer.status != 200
    response.set_status(answer.status)
    for header in _SENT_BACK:
        if value := answer.header(header):
            response.headers[header] = key_filter.hide(value)
    await response.prepare(request)
    async for chunk in answer.chunks():
        if lines := key_filter.feed(chunk):
            await response.write(lines)
        if key_filter.has_stopped:
            return
    await response.write(key_filter.flush())


def _error(status: int, message: str, **fields: str) -> web.Response:
    return web.json_response({"error": {"message": message, **fields}}, status=status)

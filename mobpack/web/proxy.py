"""`web serve --proxy`: the server holds the keys, and the page holds only a token for it."""

import re
import secrets
from collections.abc import Mapping

from aiohttp import web

from mobpack.platform.http import HttpClient
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.models import MAX_ERROR_BYTES
from mobpack_runtime.ports import HttpResponse, NetworkError
from mobpack_runtime.providers.catalog import PROVIDERS, Endpoint
from mobpack_runtime.providers.failures import PROXY_NETWORK_ERROR

ROUTE = "/_proxy/{provider}/{path:.*}"

# Model calls only: the same key may also manage files, billing or other keys.
_MODEL_CALL = re.compile(
    r"(v1/)?(chat/completions|responses|messages)"
    r"|(v1(beta)?/)?(models|tunedModels)/[\w.-]+:streamGenerateContent",
    re.ASCII,
)
_KEY_HEADERS = {"authorization": "Bearer {}", "x-api-key": "{}", "x-goog-api-key": "{}"}
_SENT_ON = ("content-type", "anthropic-version", "anthropic-beta")
_SENT_BACK = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


class Proxy:
    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        """Raises InputError if there is no provider to forward to."""
        if not endpoints:
            variables = dict.fromkeys(provider.key_variables[0] for provider in PROVIDERS.values())
            raise InputError(f"--proxy has no provider to serve; set one of {', '.join(variables)}")
        self.endpoints = endpoints
        self.token = secrets.token_urlsafe(24)
        self.http = HttpClient()

    async def forward(self, request: web.Request) -> web.StreamResponse:
        name, path = request.match_info["provider"], request.match_info["path"]
        key_header = self._key_header(request)
        if key_header is None or request.headers.get("origin") != f"http://{request.host}":
            return _error(
                403, "the proxy serves only its own page; after a restart, use its new link"
            )
        if name not in self.endpoints or not _MODEL_CALL.fullmatch(path):
            return _error(404, "the proxy forwards only model calls, to the providers it was given")

        endpoint = self.endpoints[name]
        base, _, base_query = (endpoint.base_url or PROVIDERS[name].base_url).partition("?")
        query = "&".join(filter(None, [base_query, "alt=sse" if "alt" in request.query else ""]))
        base = base.rstrip("/").removesuffix("/v1" if path.startswith("v1/") else "")
        url = f"{base}/{path}{'?' if query else ''}{query}"
        headers = {
            header: request.headers[header] for header in _SENT_ON if header in request.headers
        }
        if endpoint.api_key:
            headers[key_header] = _KEY_HEADERS[key_header].format(endpoint.api_key)
        response = web.StreamResponse()
        try:
            async with self.http.post(url, headers, await request.read()) as answer:
                response.set_status(answer.status)
                response.headers.update(
                    {h: value for h in _SENT_BACK if (value := answer.header(h))}
                )
                await response.prepare(request)
                if answer.status != 200:
                    await response.write(await _without_key(answer, endpoint.api_key))
                else:
                    async for chunk in answer.chunks():
                        await response.write(chunk)
        except NetworkError as error:
            if not response.prepared:
                unreached = f"the proxy cannot reach {name}: {error}"
                return _error(502, unreached, type=PROXY_NETWORK_ERROR, code=error.code)
            if request.transport is not None:
                request.transport.close()  # so that the page sees a break, and not an end
        return response

    def _key_header(self, request: web.Request) -> str | None:
        """The header in which the page sent the token, as it would a key."""
        for header, form in _KEY_HEADERS.items():
            sent = request.headers.get(header, "")
            if sent.isascii() and secrets.compare_digest(sent, form.format(self.token)):
                return header
        return None


async def _without_key(answer: HttpResponse, key: str | None) -> bytes:
    """The body of an error, which may quote the key."""
    body = b""
    async for chunk in answer.chunks():
        body += chunk
        if len(body) > MAX_ERROR_BYTES:
            break
    return (body.replace(key.encode(), b"[key hidden]") if key else body)[:MAX_ERROR_BYTES]


def _error(status: int, message: str, **fields: str) -> web.Response:
    return web.json_response({"error": {"message": message, **fields}}, status=status)

"""What every request passes first: Host, Origin, token, rate and size."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Collection

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mobpack.server.callers import Client, Clients
from mobpack.server.protocol import ARRIVED
from mobpack_runtime.errors import InputError, MobError, MobpackError, RefusedError
from mobpack_runtime.jsonrpc import error_frame, fault_of
from mobpack_runtime.limits.runs import MAX_RPC_FRAME_BYTES
from mobpack_runtime.limits.server import REQUEST_SECONDS
from mobpack_runtime.store.journal import encode

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
JSON = "application/json"

_STATUS = {
    "unauthorized": 401,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "request_too_large": 413,
    "file_too_large": 413,
    "storage_full": 413,
    "wrong_host": 421,
    "too_many_requests": 429,
    "too_many_runs": 429,
    "draining": 503,
    "host_unavailable": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}

_CHAT_PATHS = ("/v1/chat/", "/v1/models")
_CHAT_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_SPENT_CODES = ("grant_spent", "budget_exhausted")


def status_of(error: MobpackError) -> int:
    if error.code.endswith("not_found"):
        return 404
    if error.code in _STATUS:
        return _STATUS[error.code]
    if isinstance(error, MobError):
        return 409
    if isinstance(error, InputError):
        return 400
    return 403 if isinstance(error, RefusedError) else 500


def refusal(error: MobpackError, path: str = "") -> Response:
    fault = fault_of(error)
    if path == "/rpc":
        body = error_frame(None, fault)
    elif path.startswith(_CHAT_PATHS):
        return _chat_refusal(error)
    else:
        body = encode({"error": {**fault.data, "message": fault.message}})
    status = status_of(error)
    return Response(body, status, headers=_HEADERS.get(status), media_type=JSON)


def _chat_refusal(error: MobpackError) -> Response:
    """That API's clients know a spent budget by 429, and would try again unless told not to."""
    if error.code in _SPENT_CODES:
        return Response(encode(chat_error(error)), 429, {"x-should-retry": "false"}, JSON)
    status = status_of(error)
    if isinstance(error, MobError) and status == 409:  # which they would take for a passing lock
        status = 400
    return Response(encode(chat_error(error)), status, _HEADERS.get(status), JSON)


def chat_error(error: MobpackError) -> dict[str, object]:
    """In the shape of the Chat Completions API."""
    status = status_of(error)
    kind = _CHAT_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {
        "error": {
            "message": fault_of(error).message,
            "type": "insufficient_quota" if error.code in _SPENT_CODES else kind,
            "param": error.facts.get("param"),
            "code": error.code,
        }
    }


def client_of(connection: HTTPConnection) -> Client:
    client: Client = connection.scope["mobpack.client"]
    return client


async def read_body(request: Request) -> bytes:
    """Raises InputError."""
    try:
        if request.scope.get(ARRIVED):  # the usual case, which needs no timer
            body = await _arrived_body(request)
        else:
            async with asyncio.timeout(REQUEST_SECONDS):
                body = await _arriving_body(request)
    except (TimeoutError, ClientDisconnect):
        raise InputError("the request's body did not arrive", code="request_timeout") from None
    return body.removeprefix(BOM_UTF8)  # as in `curl -d @FILE` on Windows


async def _arrived_body(request: Request) -> bytes:
    message = await request.receive()
    if message["type"] != "http.request":
        raise ClientDisconnect
    body: bytes = message["body"]
    _check_size(len(body))
    return body


async def _arriving_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for part in request.stream():
        body += part
        _check_size(len(body))
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_RPC_FRAME_BYTES:
        too_large = f"a request may have {MAX_RPC_FRAME_BYTES} bytes"
        raise InputError(too_large, code="request_too_large")


class Guard:
    """Only the health check and the console's files need no token. They say nothing of the pack."""

    def __init__(self, app: ASGIApp, clients: Clients, hosts: Collection[str]) -> None:
        self._app = app
        self._clients = clients
        self._hosts = {host.lower().strip("[]").encode() for host in (*LOOPBACK_NAMES, *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        headers = dict(scope["headers"])
        client = None
        try:
            if path != "/health":  # a prober knows the machine only by its address
                self._check_site(headers.get(b"host", b"").lower(), headers.get(b"origin"))
                if path != "/" and not path.startswith("/console/"):
                    client = await self._clients.admit(headers.get(b"authorization", b""))
        except MobpackError as error:
            return await refusal(error, path)(scope, receive, send)
        if client is None:
            return await self._app(scope, receive, send)
        scope["mobpack.client"] = client
        client.open_requests += 1
        try:
            return await self._app(scope, receive, send)
        finally:
            client.open_requests -= 1

    def _check_site(self, host: bytes, origin: bytes | None) -> None:
        """Another site's page must not reach this server, even by a name that resolves to it."""
        name = host[1:].partition(b"]")[0] if host.startswith(b"[") else host.partition(b":")[0]
        if name not in self._hosts:
            raise RefusedError(
                "the server does not go by the name in the Host header; its operator can "
                "allow that name",
                code="wrong_host",
            )
        if origin is not None and origin.lower() not in (b"http://" + host, b"https://" + host):
            raise RefusedError("pages of other origins may not call this", code="wrong_origin")

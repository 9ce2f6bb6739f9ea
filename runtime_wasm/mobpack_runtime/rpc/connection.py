"""One client's view of the table: its authority, its streams, and JSON-RPC 2.0 framing."""

import logging
from collections.abc import Collection
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.limits.runs import MAX_RPC_FRAME_BYTES, MAX_STREAMS
from mobpack_runtime.mob.feed import Subscription
from mobpack_runtime.mob.log import new_id
from mobpack_runtime.rpc.table import Scope, Surface, find_method
from mobpack_runtime.runtime import Runtime
from mobpack_runtime.store.journal import encode
from mobpack_runtime.team import Team

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
FAILED = -32000
_NUMBERS = {
    "method_not_found": -32601,
    "scope_denied": -32025,
    "stale_cursor": -32027,
    "stale_fence_token": -32028,
}


class _Request(Struct):
    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any] | None = None
    id: int | str | UnsetType | None = UNSET


class Connection:
    """`scopes` of None means the owner, who may do everything."""

    def __init__(
        self,
        runtime: Runtime,
        team: Team | None,
        surface: Surface = "rpc",
        scopes: Collection[Scope] | None = None,
    ) -> None:
        self.runtime = runtime
        self.team = team
        self.surface = surface
        self.scopes = scopes
        self.streams: dict[str, Subscription] = {}

    def require_team(self) -> Team:
        if self.team is None:
            raise InputError("no pack is loaded", code="no_pack")
        return self.team

    def require_scope(self, scope: Scope) -> None:
        if self.scopes is not None and scope not in self.scopes:
            raise RefusedError(f"this needs the scope '{scope}'", code="scope_denied")

    def check_stream_room(self) -> None:
        self.require_scope("subscribe_events")
        if len(self.streams) >= MAX_STREAMS:
            raise InputError(f"a client may have {MAX_STREAMS} streams", code="too_many_streams")

    def add_stream(self, subscription: Subscription) -> str:
        stream_id = new_id()
        self.streams[stream_id] = subscription
        return stream_id

    def close(self) -> None:
        while self.streams:
            self.streams.popitem()[1].close()

    async def call(self, name: str, params: dict[str, Any] | None = None) -> object:
        """Raises MobpackError."""
        method = find_method(name)
        if method is None or self.surface not in method.surfaces:
            raise InputError(f"there is no method {name[:80]!a}", code="method_not_found")
        self.require_scope(method.scope)
        try:
            checked = msgspec.convert(params or {}, method.params)
        except msgspec.ValidationError as error:
            raise InputError(f"{name}: {error}", code="invalid_params") from None
        return await method.handler(self, checked)

    async def handle(self, frame: bytes | str) -> bytes:
        """Answer one request. A notification's answer is empty. Never raises."""
        if len(frame) > MAX_RPC_FRAME_BYTES:
            too_large = f"a request may have {MAX_RPC_FRAME_BYTES} bytes"
            return error_frame(None, INVALID_REQUEST, too_large, "request_too_large")
        try:
            request = msgspec.json.decode(frame, type=_Request)
        except msgspec.ValidationError as error:
            return error_frame(None, INVALID_REQUEST, str(error), "invalid_request")
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            return error_frame(None, PARSE_ERROR, str(error), "parse_error")
        request_id = None if request.id is UNSET else request.id
        try:
            result = await self.call(request.method, request.params)
            answer = encode({"jsonrpc": "2.0", "id": request_id, "result": result})
        except MobpackError as error:
            answer = error_frame(request_id, error_number(error), str(error), error.code)
        except Exception:
            logging.getLogger("mobpack").exception("%s failed", request.method)
            answer = error_frame(request_id, INTERNAL_ERROR, "internal error", "internal")
        return b"" if request.id is UNSET else answer


def error_number(error: MobpackError) -> int:
    return _NUMBERS.get(error.code, INVALID_PARAMS if isinstance(error, InputError) else FAILED)


def error_frame(request_id: object, number: int, message: str, code: str) -> bytes:
    error = {"code": number, "message": message, "data": {"code": code}}
    return encode({"jsonrpc": "2.0", "id": request_id, "error": error})

"""One client's view of the table: its authority, its streams, and JSON-RPC 2.0 framing."""

import logging
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from mobpack_runtime.engine.directory import StaleFenceError
from mobpack_runtime.engine.members import LaunchMode
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.limits.runs import MAX_RPC_FRAME_BYTES, MAX_STREAMS
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.rpc.table import Method, Params, Scope, Surface, find_method
from mobpack_runtime.state.feed import StaleCursorError, Subscription
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.store.journal import encode
from mobpack_runtime.team import Team

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
FAILED = -32000
_NUMBERS = {
    "method_not_found": -32601,
    "scope_denied": -32025,
    "host_unavailable": -32026,
    "stale_cursor": -32027,
    "stale_fence_token": -32028,
    "workgraph_conflict": -32042,
}

Call = Callable[[str, dict[str, Any]], Awaitable[object]]
Fault = tuple[int, dict[str, Any]]  # an error's number and data


class _Request(Struct):
    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any] | None = None
    id: int | str | UnsetType | None = UNSET


_REQUEST = msgspec.json.Decoder(_Request)


class ScopeDeniedError(RefusedError):
    code = "scope_denied"

    def __init__(self, required: Scope, presented: Collection[Scope]) -> None:
        super().__init__(f"this needs the scope '{required}'")
        self.required = required
        self.presented = sorted(presented)


class Connection:
    """`scopes` of None means the owner, who may do everything."""

    expires_at_ms: int | None = None  # when its scopes run out
    definition_powers: Collection[str] = ()  # what a definition that it sends may have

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
            raise ScopeDeniedError(scope, self.scopes)

    def require_launch(self, *launches: LaunchMode) -> None:
        """A member that starts from a transcript can be asked to repeat it."""
        if any(launch.mode != "fresh" for launch in launches):
            self.require_scope("read_history")

    def check_stream_room(self) -> None:
        self.require_scope("subscribe_events")
        if self.surface != "rpc":
            raise InputError("only JSON-RPC has streams", code="invalid_params")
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
            raise no_such_method(name)
        self.require_scope(method.scope)
        try:
            checked = msgspec.convert(params or {}, method.params)
        except msgspec.ValidationError as error:
            raise InputError(f"{name}: {error}", code="invalid_params") from None
        return await self.perform(method, checked)

    def perform(self, method: Method, params: Params) -> Awaitable[object]:
        """A host that narrows what its clients reach overrides this."""
        return method.handler(self, params)

    async def handle(self, frame: bytes | str) -> bytes:
        """Answer one request. A notification's answer is empty. Never raises."""
        return await answer_frame(frame, self.call)


def no_such_method(name: str) -> InputError:
    return InputError(f"there is no method {name[:80]!a}", code="method_not_found")


def fault_of(error: MobpackError) -> Fault:
    data: dict[str, Any] = {**error.facts, "code": error.code}
    if isinstance(error, ScopeDeniedError):
        data.update(required=error.required, presented=error.presented)
    elif isinstance(error, StaleCursorError):
        data.update(watermark=error.latest, requested=error.requested)
    elif isinstance(error, StaleFenceError):
        data.update(runtime_id=error.runtime_id, expected=error.expected, actual=error.actual)
    plain = INVALID_PARAMS if isinstance(error, InputError) else FAILED
    return _NUMBERS.get(error.code, plain), data


async def answer_frame(
    frame: bytes | str, call: Call, fault: Callable[[MobpackError], Fault] = fault_of
) -> bytes:
    """A notification's answer is empty. Never raises."""
    if len(frame) > MAX_RPC_FRAME_BYTES:
        too_large = f"a request may have {MAX_RPC_FRAME_BYTES} bytes"
        return error_frame(None, too_large, (INVALID_REQUEST, {"code": "request_too_large"}))
    try:
        request = _REQUEST.decode(frame)
    except msgspec.ValidationError as error:
        return error_frame(None, str(error), (INVALID_REQUEST, {"code": "invalid_request"}))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        return error_frame(None, str(error), (PARSE_ERROR, {"code": "parse_error"}))
    request_id = None if request.id is UNSET else request.id
    try:
        result = await call(request.method, request.params or {})
        answer = encode({"jsonrpc": "2.0", "id": request_id, "result": result})
    except MobpackError as error:
        answer = error_frame(request_id, str(error), fault(error))
    except Exception:
        logging.getLogger("mobpack").exception("%s failed", request.method)
        answer = error_frame(request_id, "internal error", (INTERNAL_ERROR, {"code": "internal"}))
    return b"" if request.id is UNSET else answer


def error_frame(request_id: object, message: str, fault: Fault) -> bytes:
    error = {"code": fault[0], "message": message, "data": fault[1]}
    return encode({"jsonrpc": "2.0", "id": request_id, "error": error})

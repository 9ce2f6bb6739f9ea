"""The frames of JSON-RPC 2.0, for every server and client here."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.json import encode

from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.runs import MAX_RPC_FRAME_BYTES

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
FAILED = -32000
_NUMBERS = {
    "method_not_found": -32601,
    "scope_denied": -32025,
    "host_unavailable": -32026,
    "stale_cursor": -32027,
    "stale_fence_token": -32028,
    "workgraph_conflict": -32042,
}
_NULL = Raw(b"null")

Call = Callable[[str, dict[str, Any]], Awaitable[object]]


class Fault(Struct):
    """An error, as it is sent or as the other side sent it."""

    number: Any = msgspec.field(default=None, name="code")
    message: Any = ""
    data: Any = None


class Frame(Struct):
    """Whatever the other side sent: a request, a notification or an answer."""

    jsonrpc: Any = None
    id: int | str | None = None
    method: Any = None
    params: Raw = _NULL
    result: Raw = _NULL
    error: Fault | None = None


class _Request(Struct):
    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any] | None = None
    id: int | str | UnsetType | None = UNSET


_REQUEST = msgspec.json.Decoder(_Request)


def request_frame(request_id: int | str, method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def notification_frame(method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def result_frame(request_id: object, result: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def error_frame(request_id: object, fault: Fault) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "error": fault})


def read_frame(text: bytes | str) -> Frame:
    """What is no frame, such as an error page, gives an empty one."""
    try:
        return msgspec.json.decode(text, type=Frame)
    except (ValueError, RecursionError):
        return Frame()


def no_such_method(name: str) -> InputError:
    return InputError(f"there is no method {name[:80]!a}", code="method_not_found")


def fault_of(error: MobpackError) -> Fault:
    """Its data are the error's code and facts."""
    plain = INVALID_PARAMS if isinstance(error, InputError) else FAILED
    data = {"code": error.code, **msgspec.to_builtins(error.facts, enc_hook=str)}
    return Fault(_NUMBERS.get(error.code, plain), str(error), data)


async def answer_frame(
    frame: bytes | str, call: Call, fault: Callable[[MobpackError], Fault] = fault_of
) -> bytes:
    """A notification's answer is empty. Never raises."""
    if len(frame) > MAX_RPC_FRAME_BYTES:
        too_large = f"a request may have {MAX_RPC_FRAME_BYTES} bytes"
        return error_frame(None, Fault(INVALID_REQUEST, too_large, {"code": "request_too_large"}))
    try:
        request = _REQUEST.decode(frame)
    except msgspec.ValidationError as error:
        return error_frame(None, Fault(INVALID_REQUEST, str(error), {"code": "invalid_request"}))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        return error_frame(None, Fault(PARSE_ERROR, str(error), {"code": "parse_error"}))
    request_id = None if request.id is UNSET else request.id
    try:
        answer = result_frame(request_id, await call(request.method, request.params or {}))
    except MobpackError as error:
        answer = error_frame(request_id, fault(error))
    except Exception:
        logging.getLogger("mobpack").exception("%s failed", request.method)
        internal = Fault(INTERNAL_ERROR, "internal error", {"code": "internal"})
        answer = error_frame(request_id, internal)
    return b"" if request.id is UNSET else answer

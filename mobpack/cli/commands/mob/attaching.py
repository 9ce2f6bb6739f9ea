"""The terminal's end of live control."""

import asyncio
import os
import threading
from contextlib import suppress

import msgspec
from aiohttp import WSCloseCode, WSMsgType

from mobpack.api.mobs import Host
from mobpack.cli.output import note, print_text
from mobpack.server.client import line_to, live_socket, server_of
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.jsonrpc import read_frame, request_frame
from mobpack_runtime.limits.server import MAX_LIVE_FRAME_BYTES
from mobpack_runtime.state.public_events import EventKind


async def follow(mob_id: str, identity: str, url: str | None) -> None:
    """Until the server closes the socket. Raises MobpackError."""
    if (server := await server_of(mob_id, url)) is None:
        raise InputError(f"mob {mob_id} is not being served; start `mobpack serve` first")
    async with line_to(mob_id, url, Host(), working=False) as call:
        await call("live/attach", identity=identity)  # a refused socket would not say why
    async with live_socket(server, mob_id, identity) as socket:
        loop = asyncio.get_running_loop()

        def speak() -> None:
            # Not sys.stdin, whose lock this thread would still hold when Python ends.
            typed = os.fdopen(os.dup(0), encoding="utf-8-sig", errors="replace")
            with suppress(RuntimeError):  # the loop has ended
                for text in filter(None, map(str.strip, typed)):
                    asyncio.run_coroutine_threadsafe(socket.send_str(_request(text)), loop)

        note(f"Attached to {identity}. A line steers it, /interrupt ends its turn, Ctrl-C leaves.")
        threading.Thread(target=speak, daemon=True).start()
        while (message := await socket.receive()).type == WSMsgType.TEXT:
            frame = read_frame(message.data)
            if frame.method == "live/event":
                print_text(_shown(msgspec.json.decode(frame.params)["kind"]), end="")
            elif frame.error:
                note(f"error: {frame.error.message}")
    code = message.data if message.type == WSMsgType.CLOSE else None
    if code == WSCloseCode.POLICY_VIOLATION:
        raise RefusedError(f"{message.extra}; ask for a new one", code="unauthorized")
    if code == WSCloseCode.MESSAGE_TOO_BIG:
        raise InputError(f"a line may have {MAX_LIVE_FRAME_BYTES} bytes; use `mobpack mob send`")
    if code not in (WSCloseCode.OK, WSCloseCode.SERVICE_RESTART):
        raise MobpackError(f"the connection to {server.url} broke", code="unreachable")
    note("The server has ended live control.")


def _request(text: str) -> str:
    if text == "/interrupt":
        return request_frame(1, "live/interrupt", {}).decode()
    return request_frame(1, "live/steer", {"text": text}).decode()


def _shown(kind: EventKind) -> str:
    match kind["type"]:
        case "text_delta":
            return kind["delta"]
        case "work_queued" if "text" in kind:
            return f"> {kind['text']}\n"
        case "message":
            calls = [block for block in kind["message"]["blocks"] if block["type"] == "tool_call"]
            return "".join(f"\n[{call['name']} {call['arguments']}]\n" for call in calls)
        case "member_retired":
            return "[retired]\n"
        case "member_spawned":
            return "[spawned]\n"
        case "reply_restarted":
            return f"\n[{kind['delta'] or 'starting again'}]\n"
        case "work_finished":
            outcome = f"{kind['status']} {kind['error']}".strip()
            return f"\n[{outcome}]\n"
    return ""

"""The terminal's end of live control."""

import asyncio
import os
import threading
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType

from mobpack.api.mobs import Host
from mobpack.cli.output import note, print_text
from mobpack.server.client import line_to, live_socket, server_of
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.jsonrpc import read_frame, request_frame
from mobpack_runtime.limits.server import MAX_LIVE_FRAME_BYTES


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


def _shown(kind: dict[str, Any]) -> str:
    match kind:
        case {"type": "text_delta", "delta": str(text)}:
            return text
        case {"type": "work_queued", "text": text}:
            return f"> {text}\n"
        case {"type": "message", "message": {"blocks": blocks}}:
            calls = [block for block in blocks if block["type"] == "tool_call"]
            return "".join(f"\n[{call['name']} {call['arguments']}]\n" for call in calls)
        case {"type": "member_retired"}:
            return "[retired]\n"
        case {"type": "member_spawned"}:
            return "[spawned]\n"
        case {"type": "reply_restarted", "delta": notice}:
            return f"\n[{notice or 'starting again'}]\n"
        case {"type": "work_finished", "status": status, "error": error}:
            return f"\n[{f'{status} {error}'.strip()}]\n"
    return ""

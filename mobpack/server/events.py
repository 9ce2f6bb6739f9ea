"""A mob's events as a stream of server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mobpack.server.callers import Client, departure
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import MAX_BATCH_BYTES
from mobpack_runtime.mob.runtime import Runtime

STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


async def event_texts(
    runtime: Runtime, mob_id: str, after: int | None
) -> AsyncGenerator[bytes, None]:
    """From `after` or from now, until the mob closes. Raises MobpackError."""
    if after is None:
        after = (await runtime.look_at(mob_id)).stored_cursor
    with await runtime.subscribe(mob_id, after) as subscription:
        yield b"id: %d\n: open\n\n" % after  # so that even a quiet stream can resume
        while True:
            text = await subscription.next_text(limits.KEEP_ALIVE_SECONDS)
            if not text and subscription.closed:
                return
            yield text or b": quiet\n\n"
            is_behind = len(text) >= MAX_BATCH_BYTES // 2
            await asyncio.sleep(0 if is_behind else _until_next_span())


def _until_next_span() -> float:
    """All readers keep the same spans, so that they wake together and encode once."""
    span = limits.COALESCE_SECONDS
    return -time.monotonic() % span if span else 0


class EventStream(Response):
    """Ends when its reader goes, stops reading or loses its grant, and when the mob closes."""

    def __init__(self, texts: AsyncGenerator[bytes, None], client: Client) -> None:
        self._texts = texts
        self._client = client

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        writing = asyncio.create_task(self._write(send))
        leaving = asyncio.create_task(departure(receive))
        ends = [writing, leaving, self._client.ended]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            writing.cancel()
            leaving.cancel()
        await send({"type": "http.response.body"})

    async def _write(self, send: Send) -> None:
        with suppress(MobpackError):
            async with aclosing(self._texts) as texts:
                async for text in texts:
                    await self._client.refresh("mob/events")
                    await send({"type": "http.response.body", "body": text, "more_body": True})

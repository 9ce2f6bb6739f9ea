"""Events for many readers. Each is encoded once, however many read it.

A reader that falls behind loses live activity and catches up on stored events from the store.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import NamedTuple

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mobpack.server.callers import Client, departure
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.store.journal import encode


def _frame(event: PublicEvent) -> bytes:
    number = b"id: %d\n" % event["cursor"] if event["cursor"] else b""
    return b"%sdata: %s\n\n" % (number, encode(event))


class _Batch(NamedTuple):
    after: int  # the cursors before and after it
    last: int
    events: list[PublicEvent]
    text: bytes


class _Inbox:
    def __init__(self, cursor: int) -> None:
        self.batches = deque([_Batch(cursor, cursor, [], b"")])
        self.size = 0
        self.filled = asyncio.Event()


class _Channel:
    def __init__(self, mob: Mob) -> None:
        self.inboxes: set[_Inbox] = set()
        self.cursor = mob.log.stream.committed
        self.subscription = mob.subscribe(self.cursor)
        self.pump = asyncio.create_task(self._pump())
        self.ended = False

    async def _pump(self) -> None:
        try:
            with suppress(MobpackError):  # the store has failed, which closes the mob
                while events := await self.subscription.next_batch():
                    self._share(events)
                    if len(events) < MAX_PAGE:
                        await asyncio.sleep(limits.COALESCE_SECONDS)
        finally:
            self.ended = True
            for inbox in self.inboxes:
                inbox.filled.set()

    def _share(self, events: list[PublicEvent]) -> None:
        last = max(self.cursor, *(event["cursor"] or 0 for event in events))
        batch = _Batch(self.cursor, last, events, b"".join(map(_frame, events)))
        self.cursor = last
        for inbox in self.inboxes:
            if inbox.size > limits.MAX_UNSENT_BYTES:
                inbox.batches.clear()
                inbox.size = 0
            inbox.batches.append(batch)
            inbox.size += len(batch.text)
            inbox.filled.set()


class Broadcaster:
    def __init__(self) -> None:
        self._channels: dict[Mob, _Channel] = {}

    async def read(self, mob: Mob, after: int | None) -> AsyncGenerator[bytes, None]:
        """SSE text from `after` or from now, until the mob closes. Raises MobpackError."""
        channel = self._channels.get(mob) or self._channels.setdefault(mob, _Channel(mob))
        channel.inboxes.add(inbox := _Inbox(channel.cursor))
        cursor = mob.log.stream.committed if after is None else after
        try:
            yield b"id: %d\n: open\n\n" % cursor  # so that even a quiet stream can resume
            while inbox.batches or not channel.ended:
                if not inbox.batches:
                    inbox.filled.clear()
                    try:
                        async with asyncio.timeout(limits.KEEP_ALIVE_SECONDS):
                            await inbox.filled.wait()
                    except TimeoutError:
                        yield b": quiet\n\n"
                    continue
                batch = inbox.batches.popleft()
                inbox.size -= len(batch.text)
                while cursor < batch.after:
                    if not (missed := await mob.events(cursor, batch.after - cursor)):
                        return  # the mob was destroyed
                    cursor = missed[-1]["cursor"]
                    yield b"".join(map(_frame, missed))
                    await asyncio.sleep(0)
                if cursor == batch.after:
                    yield batch.text
                else:
                    unread = [e for e in batch.events if not e["cursor"] or e["cursor"] > cursor]
                    yield b"".join(map(_frame, unread))
                cursor = max(cursor, batch.last)
        finally:
            channel.inboxes.remove(inbox)
            if not channel.inboxes:
                del self._channels[mob]
                channel.subscription.close()
                channel.pump.cancel()


class EventStream(Response):
    """Ends when its reader goes, stops reading or loses its grant, and when the mob closes."""

    def __init__(self, texts: AsyncGenerator[bytes, None], client: Client) -> None:
        self._texts = texts
        self._client = client

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [
            (b"content-type", b"text/event-stream"),
            (b"cache-control", b"no-store"),
            (b"x-accel-buffering", b"no"),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        tasks = [asyncio.create_task(self._write(send)), asyncio.create_task(departure(receive))]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()

    async def _write(self, send: Send) -> None:
        with suppress(MobpackError):
            async with aclosing(self._texts) as texts:
                async for text in texts:
                    await self._client.refresh("subscribe_events")
                    await send({"type": "http.response.body", "body": text, "more_body": True})
        await send({"type": "http.response.body"})

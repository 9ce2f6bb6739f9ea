"""Events as readers see them: pages by cursor, and live subscriptions.

A stored event is shown only once it is committed. Live activity (deltas, whole messages) has no
cursor and keeps its place among the stored events. The mob never waits for a reader: one that
falls behind loses live activity and catches up on stored events from the store.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from mobpack_runtime.errors import MobError, StoreError
from mobpack_runtime.limits.runs import MAX_PAGE, SUBSCRIPTION_BUFFER
from mobpack_runtime.ports import Store
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog, read_entries
from mobpack_runtime.store.messages import MessageLog

PublicEvent = dict[str, Any]
_Item = tuple[int | None, tuple[int, ev.MobEvent | dict[str, Any]]]


class StaleCursorError(MobError):
    code = "stale_cursor"

    def __init__(self, requested: int, latest: int) -> None:
        super().__init__(f"cursor {requested} is past the newest event, {latest}")
        self.requested, self.latest = requested, latest


def timestamp(milliseconds: int) -> str:
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _text_number(event: object) -> int:
    if type(event) is ev.WorkQueued:
        return event.message
    return event.reply if type(event) is ev.WorkFinished else 0


async def publish(mob_id: str, messages: MessageLog, items: Sequence[_Item]) -> list[PublicEvent]:
    """Give events their public shape, with the text of what was asked and answered."""
    numbers = [number for _, (_, event) in items if (number := _text_number(event))]
    texts = dict(zip(numbers, await messages.fetch(numbers), strict=True))
    published = []
    for cursor, (at, event) in items:
        if isinstance(event, dict):
            kind = event
        else:
            kind = {"type": event.__struct_config__.tag, **msgspec.structs.asdict(event)}
            if number := _text_number(event):
                kind["text"] = texts[number].text
            elif type(event) is ev.MemberSpawned:
                kind["agent_runtime_id"] = ev.Target(event.agent_identity, event.generation)
        kind = msgspec.to_builtins(kind)
        published.append(
            {"cursor": cursor, "timestamp": timestamp(at), "mob_id": mob_id, "kind": kind}
        )
    return published


async def read_page(
    store: Store, mob_id: str, messages: MessageLog, after: int, limit: int
) -> list[PublicEvent]:
    page: list[_Item] = []
    async with aclosing(read_entries(store, mob_id, after)) as entries:
        async for item in entries:
            if len(page) >= min(limit, MAX_PAGE):
                break
            page.append(item)
    return await publish(mob_id, messages, page)


class Feed:
    def __init__(self, log: MobLog) -> None:
        self.log = log
        self.subscriptions: list[Subscription] = []
        self._outbox: deque[_Item] = deque()
        log.stream.on_commit = self._release

    async def page(self, after: int, limit: int) -> list[PublicEvent]:
        """Raises StaleCursorError."""
        log = self.log
        self._check(after)
        await log.journal.catch_up()
        return await read_page(log.journal.store, log.mob_id, log.messages, after, limit)

    def subscribe(self, after: int | None = None) -> "Subscription":
        """From `after`, or from now. Raises StaleCursorError."""
        cursor = self.log.stream.head if after is None else after
        self._check(cursor)
        self.log.on_record = self._on_record
        self.subscriptions.append(Subscription(self, cursor))
        return self.subscriptions[-1]

    def unsubscribe(self, subscription: "Subscription") -> None:
        self.subscriptions.remove(subscription)
        if not self.subscriptions:
            self.log.on_record = None
            self._outbox.clear()

    def announce(self, kind: dict[str, Any]) -> None:
        """Show live activity. Callers look at `subscriptions` first, to spare making `kind`."""
        self._outbox.append((None, (int(self.log.clock() * 1000), kind)))
        if len(self._outbox) == 1:
            self._release()

    def close(self, failure: StoreError | None) -> None:
        for subscription in list(self.subscriptions):
            subscription.failure = failure
            subscription.close()

    def _check(self, after: int) -> None:
        if not 0 <= after <= self.log.stream.head:
            raise StaleCursorError(after, self.log.stream.head)

    def _on_record(self, cursor: int, entry: ev.Entry) -> None:
        self._outbox.append((cursor, entry))

    def _release(self) -> None:
        if not self.subscriptions:
            return
        outbox, committed = self._outbox, self.log.stream.committed
        ready = []
        while outbox and (outbox[0][0] or 0) <= committed:
            ready.append(outbox.popleft())
        for subscription in self.subscriptions:
            subscription.offer(ready)


class Subscription:
    """Iterate for single events, or call `next_batch`. Close it, or use it in `with`."""

    def __init__(self, feed: Feed, cursor: int) -> None:
        self._feed = feed
        self._cursor = cursor  # of the last stored event that was read or is in the buffer
        self._read = cursor
        self._buffer: deque[_Item] = deque()
        self._changed = asyncio.Event()
        self._reading = asyncio.Lock()
        self.closed = False
        self.failure: StoreError | None = None  # if that is why it closed

    def offer(self, items: Sequence[_Item]) -> None:
        for item in items:
            if item[0] is None:
                self._buffer.append(item)
            elif item[0] == self._cursor + 1:
                self._buffer.append(item)
                self._cursor += 1
        if len(self._buffer) > SUBSCRIPTION_BUFFER:
            self._buffer.clear()
            self._cursor = self._read
        self._changed.set()

    async def next_batch(self, timeout: float | None = None) -> list[PublicEvent]:
        """Wait for events. The batch is empty only after `timeout`, or once closed."""
        async with self._reading:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while not (self._buffer or self._behind() or self.closed):
                        self._changed.clear()
                        await self._changed.wait()
            log, buffer = self._feed.log, self._buffer
            if self._behind() and self._read == self._cursor:
                store, after = log.journal.store, self._read
                page = await read_page(store, log.mob_id, log.messages, after, MAX_PAGE)
                if page:
                    self._read = page[-1]["cursor"]
                    self._cursor = max(self._cursor, self._read)
                    return page
            items = [buffer.popleft() for _ in range(min(len(buffer), MAX_PAGE))]
            self._read = max([self._read, *(cursor or 0 for cursor, _ in items)])
            return await publish(log.mob_id, log.messages, items)

    def _behind(self) -> bool:
        return self._cursor < self._feed.log.stream.committed

    def close(self) -> None:
        """What has arrived can still be read."""
        if not self.closed:
            self.closed = True
            self._feed.unsubscribe(self)
            self._changed.set()

    async def __aiter__(self) -> AsyncIterator[PublicEvent]:
        while batch := await self.next_batch():
            for event in batch:
                yield event

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""Events as readers see them: pages by cursor, and live subscriptions.

A stored event is shown only once it is committed. Live activity (deltas, whole messages) has no
cursor and keeps its place among the stored events. The mob never waits for a reader: one that
falls behind the backlog loses live activity and catches up on stored events from the store.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits import runs as limits
from mobpack_runtime.ports import Store
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.backlog import Backlog, Passage, Recent
from mobpack_runtime.state.log import MobLog, read_entries
from mobpack_runtime.store.journal import encode
from mobpack_runtime.store.messages import MessageLog

if TYPE_CHECKING:
    from mobpack_runtime.state.public_events import PublicEvent as PublicEvent
else:  # which keeps the declarations out of a page's first download
    PublicEvent = Annotated[dict[str, Any], "mobpack_runtime.state.public_events:PublicEvent"]

_Item = tuple[int | None, tuple[int, ev.MobEvent | dict[str, Any]]]

_ROUTINE = (ev.WorkQueued, ev.WorkStarted, ev.WorkFinished, ev.UsageRecorded, ev.ItemStarted)


class StaleCursorError(MobError):
    code = "stale_cursor"

    def __init__(self, requested: int, latest: int) -> None:
        message = f"cursor {requested} is past the newest event, {latest}"
        super().__init__(message, watermark=latest, requested=requested)


def timestamp(milliseconds: int) -> str:
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _text_number(event: object) -> int:
    if type(event) is ev.WorkQueued:
        return event.message
    return event.reply if isinstance(event, ev.WorkFinished | ev.QuestionAnswered) else 0


async def publish(mob_id: str, messages: MessageLog, items: Sequence[_Item]) -> list[PublicEvent]:
    """Give events their public shape, with the text of what was asked and answered."""
    numbers = [number for _, (_, event) in items if (number := _text_number(event))]
    texts = dict(zip(numbers, await messages.fetch(numbers), strict=True))
    published: list[PublicEvent] = []
    for cursor, (at, event) in items:
        if isinstance(event, dict):
            kind = event
        else:
            kind = {"type": event.__struct_config__.tag, **msgspec.structs.asdict(event)}
            if type(event) is ev.WorkQueued:
                if event.message:
                    kind["text"] = texts[event.message].text
                if event.peer is not None:
                    kind["peer"] = msgspec.structs.asdict(event.peer)  # it is stored as an array
            elif isinstance(event, ev.WorkFinished | ev.QuestionAnswered) and event.reply:
                kind["text"] = texts[event.reply].text
            elif type(event) is ev.FlowRetried:
                del kind["kept"]
            elif type(event) is ev.MemberSpawned:
                kind["agent_runtime_id"] = ev.Target(event.agent_identity, event.generation)
        plain = msgspec.to_builtins(kind)
        published.append(
            {"cursor": cursor, "timestamp": timestamp(at), "mob_id": mob_id, "kind": plain}
        )
    return published


async def read_page(
    store: Store, mob_id: str, messages: MessageLog, after: int, limit: int
) -> list[PublicEvent]:
    page: list[_Item] = []
    async with aclosing(read_entries(store, mob_id, after)) as entries:
        async for item in entries:
            if len(page) >= min(limit, limits.MAX_PAGE):
                break
            page.append(item)
    return await publish(mob_id, messages, page)


def _as_text(event: PublicEvent) -> bytes:
    number = b"id: %d\n" % event["cursor"] if event["cursor"] else b""
    return b"%sdata: %s\n\n" % (number, encode(event))


async def _publish_some(log: MobLog, items: Sequence[_Item]) -> list[PublicEvent]:
    """The first of `items`, up to a batch's bytes. A text's size shows only once it is fetched."""
    batch: list[PublicEvent] = []
    size = 0
    while step := items[len(batch) : 2 * len(batch) + 1]:
        for event in await publish(log.mob_id, log.messages, step):
            batch.append(event)
            size += len(encode(event))
            if size >= limits.MAX_BATCH_BYTES:
                return batch
    return batch


class Feed:
    def __init__(self, log: MobLog) -> None:
        self.log = log
        self.subscriptions: list[Subscription] = []
        self.backlog = Backlog()
        self.changed = asyncio.Event()
        self._uncommitted: deque[Recent] = deque()  # and the live activity behind them
        self._tidy_at = limits.MAX_BATCH_BYTES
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
        subscription = Subscription(self, cursor)
        self._add(subscription)
        return subscription

    def _add(self, subscription: "Subscription") -> None:
        self.log.on_record = self._on_record
        self.subscriptions.append(subscription)

    def hand_over(self, successor: "Feed") -> None:
        """Have the readers go on from where they are, in another feed of the same mob."""
        for subscription in list(self.subscriptions):
            if subscription.cursor > successor.log.stream.head:  # a new mob has taken the name
                subscription.close()
            else:
                self.unsubscribe(subscription)
                subscription.read_from(successor)
                successor._add(subscription)

    def unsubscribe(self, subscription: "Subscription") -> None:
        self.subscriptions.remove(subscription)
        self.changed.set()
        if not self.subscriptions:
            self.log.on_record = None
            self._uncommitted.clear()
            self.backlog.drop_before(self.backlog.end)

    def announce(self, kind: dict[str, Any]) -> None:
        """Show live activity. Callers look at `subscriptions` first, to spare making `kind`."""
        now = int(self.log.clock() * 1000)
        self._uncommitted.append(Recent(None, self.log.stream.head, now, kind))
        if len(self._uncommitted) == 1:
            self._release()

    def shows_item_work(self) -> bool:
        return any(not each.is_brief for each in self.subscriptions)

    def close(self, failure: MobpackError | None) -> None:
        for subscription in list(self.subscriptions):
            subscription.failure = failure
            subscription.close()

    def _check(self, after: int) -> None:
        if not 0 <= after <= self.log.stream.head:
            raise StaleCursorError(after, self.log.stream.head)

    def _on_record(self, cursor: int, entry: ev.Entry) -> None:
        self._uncommitted.append(Recent(cursor, cursor - 1, *entry))

    def _release(self) -> None:
        if not self.subscriptions:
            return
        waiting = self._uncommitted
        while waiting and (waiting[0].cursor or waiting[0].follows) <= self.log.stream.committed:
            self.backlog.add(waiting.popleft())
        if self.backlog.size > self._tidy_at:
            self.backlog.drop_before(min(each.position for each in self.subscriptions))
            self._tidy_at = min(
                self.backlog.size + limits.MAX_BATCH_BYTES, limits.MAX_BACKLOG_BYTES
            )
        self.changed.set()


class Subscription:
    """Iterate for single events, or call `next_batch`. Close it, or use it in `with`."""

    def __init__(self, feed: Feed, cursor: int) -> None:
        self.read_from(feed)
        self._reading = asyncio.Lock()
        self.cursor = cursor  # of the last stored event that was read
        self.is_brief = False  # then it may pass over members' work on the items of a map
        self.closed = False
        self.failure: MobpackError | None = None  # if that is why it closed

    def read_from(self, feed: Feed) -> None:
        self._feed = feed
        self._log = feed.log
        self._backlog = feed.backlog
        self.position = feed.backlog.end  # of the next to read there

    async def next_batch(self, timeout: float | None = None) -> list[PublicEvent]:
        """Wait for events. The batch is empty only after `timeout`, or once closed."""
        async with self._reading:
            return await self._wait_and_catch_up(timeout) or await self._read_backlog()

    async def next_text(self, timeout: float | None = None) -> bytes:
        """`next_batch` as server-sent events. Readers that keep pace share the encoding."""
        async with self._reading:
            if missed := await self._wait_and_catch_up(timeout):
                return b"".join(map(_as_text, missed))
            if text := self._read_passages():
                return text
            backlog = self._backlog
            position = self.position
            if batch := await self._read_backlog():
                text = b"".join(map(_as_text, batch))
                backlog.keep(position, Passage(text, len(batch), self.cursor))
            return text

    async def _wait_and_catch_up(self, timeout: float | None) -> list[PublicEvent]:
        """The next stored events, if the backlog lacks them."""
        if not self._has_unread():
            await self._wait(timeout)
        first = self._backlog.at(self.position)
        last_missed = first.follows if first else self._log.stream.committed
        return await self._catch_up(last_missed) if self.cursor < last_missed else []

    async def _read_backlog(self) -> list[PublicEvent]:
        recent = self._backlog.since(self.position, limits.MAX_PAGE)
        wanted = self._positions_wanted(recent)
        items = [(recent[at].cursor, (recent[at].at, recent[at].event)) for at in wanted]
        batch = await _publish_some(self._log, items)
        if batch:
            last = wanted[len(batch) - 1]
            self.position += last + 1
            self.cursor = recent[last].cursor or recent[last].follows
        return batch

    def _positions_wanted(self, recent: Sequence[Recent]) -> Sequence[int]:
        """The last is always among them, since an empty batch means the end."""
        if not (self.is_brief and recent):
            return range(len(recent))
        members = self._log.state.members

        def is_item_work(event: object) -> bool:
            member = members.get(event.agent_identity) if isinstance(event, _ROUTINE) else None
            return member is not None and member.spawn.serves_map

        wanted = [at for at, each in enumerate(recent[:-1]) if not is_item_work(each.event)]
        return [*wanted, len(recent) - 1]

    def _read_passages(self) -> bytes:
        texts = []
        size = 0
        while size < limits.MAX_BATCH_BYTES:
            first = self._backlog.at(self.position)
            if first is None or first.passage is None:
                break
            texts.append(first.passage.text)
            size += len(first.passage.text)
            self.position += first.passage.count
            self.cursor = first.passage.cursor
        return b"".join(texts)

    async def _wait(self, timeout: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (self._has_unread() or self.closed):
                    self._feed.changed.clear()
                    await self._feed.changed.wait()
        self._skip_earlier()

    def _has_unread(self) -> bool:
        self._skip_earlier()
        return self.position < self._backlog.end or self.cursor < self._log.stream.committed

    def _skip_earlier(self) -> None:
        """Pass over what was still uncommitted when this began, or was read from the store."""
        self.position = max(self.position, self._backlog.start)
        while (first := self._backlog.at(self.position)) and first.follows < self.cursor:
            self.position += 1

    async def _catch_up(self, last: int) -> list[PublicEvent]:
        """Empty if the mob was destroyed."""
        log = self._log
        items: list[tuple[int, ev.Entry]] = []
        size = 0
        async with aclosing(read_entries(log.journal.store, log.mob_id, self.cursor)) as entries:
            async for cursor, entry in entries:
                items.append((cursor, entry))
                size += len(encode(entry))
                is_full = size >= limits.MAX_BATCH_BYTES or len(items) == limits.MAX_PAGE
                if is_full or cursor == last:
                    break
        batch = await _publish_some(log, items)
        self.cursor = items[len(batch) - 1][0] if batch else last
        self._skip_earlier()
        return batch

    def close(self) -> None:
        """What has arrived can still be read."""
        if not self.closed:
            self.closed = True
            self._backlog = self._backlog.copy_since(self.position)
            self._feed.unsubscribe(self)

    async def __aiter__(self) -> AsyncIterator[PublicEvent]:
        while batch := await self.next_batch():
            for event in batch:
                yield event

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

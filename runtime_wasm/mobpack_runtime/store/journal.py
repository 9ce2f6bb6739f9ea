"""Group commit.

Appending never waits, so whatever is appended between two awaits lands in one commit or not at
all. Callers rely on that instead of transactions. Whoever is about to acknowledge something or to
start an outside effect awaits `sync`, and all who do so in one pass of the loop share a commit.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

from mobpack_runtime.errors import InputError, StoreError
from mobpack_runtime.limits.runs import (
    CATCH_UP_SECONDS,
    COMMIT_DELAY_SECONDS,
    ENTRIES_PER_ROW,
    MAX_JSON_DEPTH,
)
from mobpack_runtime.ports import Row, Store

T = TypeVar("T")

FORMAT_VERSION = 2
_READABLE_FORMATS = (b"1", b"2")  # 2 only adds kinds of event
_FORMAT_KEY = "format"
_ROWS_PER_READ = 256

encode = msgspec.json.Encoder().encode


class LateDecoder(Generic[T]):
    """Made at its first use, since that takes long for a large type, and a new mob reads none."""

    def __init__(self, shape: type[T]) -> None:
        self._shape = shape

    @cached_property
    def decode(self) -> Callable[[bytes], T]:
        return msgspec.json.Decoder(self._shape).decode


def decode(decoder: "msgspec.json.Decoder[T] | LateDecoder[T]", data: bytes, where: str) -> T:
    """Raises StoreError."""
    try:
        return decoder.decode(data)
    except msgspec.DecodeError as error:
        raise StoreError(
            f"the store is damaged at {where}: {error}", code="store_damaged"
        ) from None


def check_depth(value: object) -> None:
    """JSON that only just decodes here may not deeper in the stack. Raises RecursionError."""
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        below: list[object] = []
        for part in level:
            if type(part) is list:
                below += part
            elif type(part) is dict:
                below += part.values()
        if not below:
            return
        level = below
    raise RecursionError(f"it is nested more than {MAX_JSON_DEPTH} deep")


def storable(value: object, kind: type[T], what: str) -> T:
    """`value` as it would be read back. What would not be must never be recorded.

    Raises InputError.
    """
    try:
        stored = msgspec.json.decode(encode(value), type=kind)
        check_depth(stored)
        return stored
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"{what}: {error}", code="invalid_spec") from None


async def check_format(store: Store) -> bool:
    """Whether the store has today's format. Raises StoreError if a newer mobpack wrote it."""
    found = await store.get(_FORMAT_KEY)
    if found is not None and found not in _READABLE_FORMATS:
        raise StoreError(
            f"this store has format {found.decode(errors='replace')[:20]} and this mobpack reads "
            f"format {FORMAT_VERSION}; upgrade mobpack",
            code="store_too_new",
        )
    return found == encode(FORMAT_VERSION)


async def read_rows(
    store: Store,
    name: str,
    decoder: "msgspec.json.Decoder[list[T]] | LateDecoder[list[T]]",
    after: int = 0,
) -> AsyncIterator[tuple[int, list[T]]]:
    """A stream's committed entries above `after`, in batches, each with its first number."""
    limit = 4  # most readers want little, so grow only for those that read on
    while True:
        rows = await store.read(name, after, limit)
        for last, data in rows:
            entries = decode(decoder, data, f"{name} row {last}")
            if last - len(entries) > after:
                raise StoreError(f"the store lacks {name} entry {after + 1}", code="store_damaged")
            yield after + 1, entries[after - last :]
            after = last
        if len(rows) < limit:
            return
        limit = min(limit * 4, _ROWS_PER_READ)


class Stream(Generic[T]):
    """Entries are numbered from 1. They are encoded at commit, so they must not change."""

    __slots__ = ("_journal", "committed", "head", "name", "on_commit", "pending")

    def __init__(self, journal: "Journal", name: str, head: int) -> None:
        self._journal = journal
        self.name = name
        self.head = head
        self.committed = head
        self.pending: list[T] = []
        self.on_commit: Callable[[], None] | None = None

    def append(self, entry: T) -> int:
        if not self.pending:
            self._journal.touch(self)
        self.pending.append(entry)
        self.head += 1
        return self.head


class Journal:
    """After one failed commit it writes nothing more, because memory is ahead of the store."""

    def __init__(self, store: Store, on_failure: Callable[[StoreError], None]) -> None:
        self.store = store
        self.failure: StoreError | None = None
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._streams: list[Stream[Any]] = []
        self._documents: dict[str, bytes | None] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._writer: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def stamp_format(self) -> None:
        self.put(_FORMAT_KEY, encode(FORMAT_VERSION))

    def touch(self, stream: Stream[Any]) -> None:
        self._streams.append(stream)
        if self._timer is None:
            self._commit_later()

    def put(self, key: str, value: bytes | None) -> None:
        self._documents[key] = value
        if self._timer is None:
            self._commit_later()

    def sync(self) -> "asyncio.Future[None]":
        """Await this to know that all appended so far is durable. Raises StoreError."""
        waiter = self._loop.create_future()
        if self.failure is not None:
            waiter.set_exception(self.failure)
        elif self._streams or self._documents or self._writer:
            self._waiters.append(waiter)
            if self._writer is None:
                self._writer = self._loop.create_task(self._write())
        else:
            waiter.set_result(None)
        return waiter

    async def catch_up(self) -> None:
        """For readers: `sync`, unless the commit is held up. Raises StoreError."""
        synced = self.sync()
        with suppress(TimeoutError):
            async with asyncio.timeout(None if synced.done() else CATCH_UP_SECONDS):
                await synced

    def _commit_later(self) -> None:
        self._timer = self._loop.call_later(COMMIT_DELAY_SECONDS, self._commit_unwaited)

    def _commit_unwaited(self) -> None:
        self._timer = None
        if self.failure is None and (self._streams or self._documents):
            self.sync().cancel()

    async def _write(self) -> None:
        while self._waiters:
            waiters = self._waiters
            self._waiters = []
            try:
                if self._streams or self._documents:
                    await self._commit()
            except Exception as error:
                self._fail(error, waiters + self._waiters)
                break
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        self._writer = None

    async def _commit(self) -> None:
        streams = self._streams
        documents = self._documents
        self._documents = {}
        self._streams = []
        rows: list[Row] = []
        for stream in streams:
            head = stream.head
            entries = stream.pending
            stream.pending = []
            if len(entries) <= ENTRIES_PER_ROW:
                rows.append((stream.name, head, encode(entries)))
                continue
            before = head - len(entries)
            for start in range(0, len(entries), ENTRIES_PER_ROW):
                batch = entries[start : start + ENTRIES_PER_ROW]
                rows.append((stream.name, before + start + len(batch), encode(batch)))
        await self.store.commit(rows, documents)
        for stream in streams:
            stream.committed = stream.head - len(stream.pending)  # those came meanwhile
            if stream.on_commit is not None:
                stream.on_commit()

    def _fail(self, error: Exception, waiters: "list[asyncio.Future[None]]") -> None:
        if not isinstance(error, StoreError):
            cause = error
            error = StoreError(f"the journal could not be written: {error!r}")
            error.__cause__ = cause
        self.failure = error
        self._waiters = []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(error)
        self._on_failure(error)

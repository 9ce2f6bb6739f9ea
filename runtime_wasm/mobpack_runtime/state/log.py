"""One mob's part of the journal: its events, the state that they fold to, and its messages."""

from collections.abc import AsyncGenerator, Callable

import msgspec

from mobpack_runtime.errors import MobError, StoreError
from mobpack_runtime.limits.runs import SNAPSHOT_EVENTS
from mobpack_runtime.ports import Clock, Store
from mobpack_runtime.state.events import Entry, MobEvent
from mobpack_runtime.state.fold import fold
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.state.mob_state import MobState
from mobpack_runtime.store.journal import Journal, LateDecoder, Stream, decode, encode, read_rows
from mobpack_runtime.store.messages import MessageLog

_ENTRIES = LateDecoder(list[Entry])
_SNAPSHOT = LateDecoder(tuple[MobState, int])

# Replaying an event costs about as much as reading this many bytes of a snapshot.
_BYTES_PER_EVENT = 100


async def read_entries(
    store: Store, mob_id: str, after: int
) -> AsyncGenerator[tuple[int, Entry], None]:
    async for first, entries in read_rows(store, mob_prefix(mob_id) + "events", _ENTRIES, after):
        for numbered in enumerate(entries, first):
            yield numbered


def _replay(state: MobState, entries: list[Entry], mob_id: str) -> None:
    try:
        for at, event in entries:
            fold(state, event, at)
    except (LookupError, AssertionError, msgspec.DecodeError):
        raise StoreError(
            f"the store is damaged: event {state.cursor} of mob {mob_id} does not follow from "
            "those before it",
            code="store_damaged",
        ) from None


class MobLog:
    def __init__(
        self, journal: Journal, clock: Clock, mob_id: str, state: MobState, messages: MessageLog
    ) -> None:
        self.journal = journal
        self.clock = clock
        self.mob_id = mob_id
        self.prefix = mob_prefix(mob_id)
        self.state = state
        self.messages = messages
        self.stream: Stream[Entry] = Stream(journal, self.prefix + "events", state.cursor)
        self.on_record: Callable[[int, Entry], None] | None = None
        self._snapshot_at = state.cursor + SNAPSHOT_EVENTS

    @classmethod
    async def open(cls, journal: Journal, clock: Clock, mob_id: str) -> "MobLog":
        """A mob that was never stored has the status `Creating`. Raises StoreError."""
        store = journal.store
        prefix = mob_prefix(mob_id)
        state = MobState()
        last_message = 0
        if snapshot := await store.get(prefix + "snapshot"):
            state, last_message = decode(_SNAPSHOT, snapshot, prefix + "snapshot")
        snapshot_cursor = state.cursor
        async for _, entries in read_rows(store, prefix + "events", _ENTRIES, state.cursor):
            _replay(state, entries, mob_id)
        messages = await MessageLog.open(journal, prefix + "messages", last_message)
        log = cls(journal, clock, mob_id, state, messages)
        log._plan_snapshot(snapshot_cursor, snapshot or b"")
        return log

    async def read_on(self) -> None:
        """Take in what another process has stored since. Only for a log that records nothing.

        A mob that has been erased is `Destroyed`. Raises StoreError.
        """
        state = self.state
        store = self.journal.store
        if not await store.read(self.stream.name, state.cursor - 1, 1):
            state.status = "Destroyed"
            return
        async for _, entries in read_rows(store, self.stream.name, _ENTRIES, state.cursor):
            _replay(state, entries, self.mob_id)
        self.stream.head = self.stream.committed = state.cursor

    def require_running(self, action: str) -> None:
        """Raises MobpackError."""
        if self.messages.closed is not None:
            raise self.messages.closed
        if self.state.status != "Running":
            raise MobError(
                f"cannot {action}: mob {self.mob_id} is {self.state.status}",
                code="invalid_transition",
            )

    def record(self, event: MobEvent) -> None:
        if self.messages.closed is not None:
            raise self.messages.closed
        at = int(self.clock() * 1000)
        entry = (at, event)
        fold(self.state, event, at)
        cursor = self.stream.append(entry)
        if self.on_record is not None:
            self.on_record(cursor, entry)
        if cursor >= self._snapshot_at:
            snapshot = encode((self.state, self.messages.stream.head))
            self.journal.put(self.prefix + "snapshot", snapshot)
            self._plan_snapshot(cursor, snapshot)

    def _plan_snapshot(self, cursor: int, snapshot: bytes) -> None:
        # The gap grows with the state, so that snapshots cost a constant share of the writing.
        self._snapshot_at = cursor + max(SNAPSHOT_EVENTS, len(snapshot) // _BYTES_PER_EVENT)

"""The numbers of all a session's messages, compacted or not."""

from weakref import WeakKeyDictionary

from mobpack_runtime.agent.session import EVENTS, Heard, Replied, SessionEvent, ToolAnswered
from mobpack_runtime.limits.runs import CACHED_TRANSCRIPTS
from mobpack_runtime.store.journal import Journal, decode, read_rows


class _Transcript:
    """As much of a session's stream as has been read."""

    def __init__(self) -> None:
        self.numbers: list[int] = []
        self.head = 0
        self.last: SessionEvent | None = None

    async def catch_up(self, journal: Journal, stream: str) -> None:
        async for _, events in read_rows(journal.store, stream, EVENTS, self.head):
            self.numbers += [
                event.message
                for event in events
                if isinstance(event, Heard | Replied | ToolAnswered)
            ]
            self.head += len(events)
            self.last = events[-1]

    async def is_stale(self, journal: Journal, stream: str) -> bool:
        """Any process may have erased the stream since it was read."""
        for last, data in await journal.store.read(stream, self.head - 1, 1):
            events = decode(EVENTS, data, f"{stream} row {last}")
            at = len(events) - 1 - (last - self.head)
            return at < 0 or events[at] != self.last
        return True


# Kept with the journal, because a reader of a mob that is not open gets a new mob for each page.
_RECENT: WeakKeyDictionary[Journal, dict[str, _Transcript]] = WeakKeyDictionary()


async def transcript(journal: Journal, stream: str) -> list[int] | None:
    """None if there is no such session. Reads only what is new. Raises StoreError."""
    await journal.catch_up()
    recent = _RECENT.setdefault(journal, {})
    known = recent.pop(stream, None)  # so that no other task extends it meanwhile
    if known is None or await known.is_stale(journal, stream):
        known = _Transcript()
    await known.catch_up(journal, stream)
    if not known.head:
        return None
    recent[stream] = known
    if len(recent) > CACHED_TRANSCRIPTS:
        del recent[next(iter(recent))]
    return known.numbers

"""A mob's schedules in its journal. Writing never waits, so the caller decides on the commit."""

import msgspec

from mobpack_runtime.errors import MobError
from mobpack_runtime.services.schedules.records import Entry, Occurrence, Schedule
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.state.marks import LIVE_SCHEDULES
from mobpack_runtime.store.journal import Journal, Stream, decode, encode, read_rows

_ENTRY = msgspec.json.Decoder(Entry)
_OCCURRENCES = msgspec.json.Decoder(list[Occurrence])
_COUNT = msgspec.json.Decoder(int)


class Book:
    """Only active and paused schedules are held in memory, so opening does not slow with age."""

    def __init__(self, journal: Journal, mob_id: str) -> None:
        self._journal = journal
        self._live_prefix = mob_prefix(mob_id) + LIVE_SCHEDULES
        self._prefix = mob_prefix(mob_id) + "schedule/"
        self._streams: dict[str, Stream[Occurrence]] = {}
        self.is_loaded = False
        self.count = 0  # of all that were ever made
        self.live: dict[str, Entry] = {}

    async def load(self) -> None:
        if not self.is_loaded:
            store = self._journal.store
            key = self._prefix + "count"
            self.count = decode(_COUNT, await store.get(key) or b"0", key)
            stored = await store.scan(self._live_prefix)
            for key, data in sorted(stored, key=lambda document: len(document[0])):
                self.live[key.removeprefix(self._live_prefix)] = decode(_ENTRY, data, key)
            self.is_loaded = True

    def add(self, entry: Entry) -> None:
        self.count += 1
        self._journal.put(self._prefix + "count", encode(self.count))
        self.save(entry)

    def save(self, entry: Entry) -> None:
        name = entry.schedule.schedule_id
        if entry.schedule.status in ("active", "paused"):
            self.live[name] = entry
            self._journal.put(self._live_prefix + name, encode(entry))
        else:
            del self.live[name]
            self._streams.pop(name, None)
            self._journal.put(self._live_prefix + name, None)
            self._journal.put(f"{self._prefix}ended/{name}", encode(entry))

    def record(self, schedule: Schedule, occurrence: Occurrence) -> int:
        """Return the schedule's new number of occurrences, which the caller must save."""
        name = schedule.schedule_id
        if name not in self._streams:
            self._streams[name] = Stream(self._journal, self._log_of(name), schedule.occurrences)
        return self._streams[name].append(occurrence)

    def _log_of(self, schedule_id: str) -> str:
        return f"{self._prefix}occurrences/{schedule_id}"

    async def find(self, schedule_id: str) -> Entry:
        """Raises MobError."""
        if entry := self.live.get(schedule_id):
            return entry
        await self._journal.catch_up()
        key = f"{self._prefix}ended/{schedule_id}"
        if schedule_id.isascii() and (data := await self._journal.store.get(key)):
            return decode(_ENTRY, data, key)
        raise not_found(schedule_id)

    async def occurrences(self, schedule: Schedule, limit: int) -> list[Occurrence]:
        """The last `limit`, oldest first."""
        await self._journal.catch_up()
        name = self._log_of(schedule.schedule_id)
        after = max(schedule.occurrences - limit, 0)
        rows = read_rows(self._journal.store, name, _OCCURRENCES, after)
        return [occurrence async for _, batch in rows for occurrence in batch][:limit]


def not_found(schedule_id: str) -> MobError:
    return MobError(f"there is no schedule {schedule_id[:80]!a}", code="schedule_not_found")

"""A mob's schedules as the store has them, whoever drives it."""

from typing import Self

from mobpack_runtime.limits import services as limits
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.services.schedules.book import Book
from mobpack_runtime.services.schedules.records import Occurrence, Schedule
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.store.journal import Journal


class StoredSchedules:
    """Reading fires nothing. Methods raise MobError and StoreError."""

    def __init__(self, book: Book) -> None:
        self._book = book

    @classmethod
    async def read(cls, journal: Journal, mob_id: str) -> Self:
        await journal.catch_up()
        book = Book(journal, root_id(mob_id))
        await book.load()
        return cls(book)

    async def get(self, schedule_id: str) -> Schedule:
        return (await self._book.find(schedule_id)).schedule

    async def live(self) -> list[Schedule]:
        """The active and the paused schedules, oldest first."""
        return [entry.schedule for entry in self._book.live.values()]

    async def occurrences(
        self, schedule_id: str, limit: int = limits.DEFAULT_PAGE
    ) -> list[Occurrence]:
        """The latest ones, oldest first."""
        schedule = await self.get(schedule_id)
        return await self._book.occurrences(schedule, min(max(limit, 0), MAX_PAGE))

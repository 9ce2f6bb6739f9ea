"""A mob's messages. Each is stored once; events and snapshots hold its number."""

from collections.abc import Sequence

import msgspec

from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.runs import CACHED_MESSAGES
from mobpack_runtime.messages import Message
from mobpack_runtime.store.journal import Journal, Stream, decode

_ROW = msgspec.json.Decoder(list[Message])


class MessageLog:
    def __init__(self, journal: Journal, name: str, head: int) -> None:
        self._store = journal.store
        self.stream: Stream[Message] = Stream(journal, name, head)
        # Holds at least what is not committed yet, which the store cannot give back.
        self._recent: dict[int, Message] = {}
        self._trim_at = CACHED_MESSAGES

    @classmethod
    async def open(cls, journal: Journal, name: str, head: int) -> "MessageLog":
        """`head` is any number that the stream is known to have reached."""
        while rows := await journal.store.read(name, head, 256):
            head = rows[-1][0]
        return cls(journal, name, head)

    def keep(self, message: Message) -> int:
        """Store a message as a new one, and return its number."""
        # A copy, because the caller's object may be used again, even in another mob.
        stored = Message(message.role, message.blocks, message.native, self.stream.head + 1)
        number = self.stream.append(stored)
        self._recent[number] = stored
        if len(self._recent) > self._trim_at:
            oldest = min(self.stream.committed, number - CACHED_MESSAGES // 2)
            self._recent = {n: kept for n, kept in self._recent.items() if n > oldest}
            self._trim_at = max(CACHED_MESSAGES, 2 * len(self._recent))
        return number

    def number(self, message: Message) -> int:
        """The number of a message that came from this log; any other must have none."""
        return message.id or self.keep(message)

    async def fetch(self, numbers: Sequence[int]) -> list[Message]:
        """Raises StoreError."""
        try:
            return [self._recent[number] for number in numbers]
        except KeyError:
            found = {n: self._recent[n] for n in numbers if n in self._recent}
        missing = sorted(set(numbers).difference(found))
        wanted, name = set(missing), self.stream.name
        for position, number in enumerate(missing):
            if number in found:
                continue
            left = len(missing) - position
            # Read ahead only where the wanted messages lie close together.
            limit = min(left, 256) if missing[-1] - number < 16 * left else 1
            for last, data in await self._store.read(name, number - 1, limit):
                row = decode(_ROW, data, f"{name} row {last}")
                numbered = enumerate(row, last - len(row) + 1)
                found.update((n, message) for n, message in numbered if n in wanted)
            if number not in found:
                raise StoreError(f"the store lacks {name} entry {number}", code="store_damaged")
        return [found[number] for number in numbers]

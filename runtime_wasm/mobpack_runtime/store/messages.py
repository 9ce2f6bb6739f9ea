"""A mob's messages. Each is stored once; events and snapshots hold its number."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import MobpackError, StoreError
from mobpack_runtime.limits.runs import CACHED_MESSAGES
from mobpack_runtime.messages import Block, Message, Native, Text
from mobpack_runtime.store.journal import Journal, Stream, decode

# A message's number, and the position of one of its tool calls.
CallPlace = tuple[int, int]


class _Stored(Struct, array_like=True, frozen=True, omit_defaults=True, gc=False):
    role: Literal["user", "assistant", "tool"]
    blocks: tuple[Block, ...]
    native: Native | None = None
    quotes: CallPlace | None = None  # its text goes on with the `body` argument of that call
    is_note: bool = False


class _Body(Struct):
    body: str


_ROW = msgspec.json.Decoder(list[_Stored])
_BODY = msgspec.json.Decoder(_Body)


class MessageLog:
    def __init__(self, journal: Journal, name: str, head: int) -> None:
        self._store = journal.store
        self.stream: Stream[_Stored] = Stream(journal, name, head)
        # Holds at least what is not committed yet, which the store cannot give back.
        self._recent: dict[int, Message] = {}
        self._trim_at = CACHED_MESSAGES
        # Why the mob may write no more. Another may own its streams by now, so every writer looks.
        self.closed: MobpackError | None = None

    @classmethod
    async def open(cls, journal: Journal, name: str, head: int) -> "MessageLog":
        """`head` is any number that the stream is known to have reached."""
        while rows := await journal.store.read(name, head, 256):
            head = rows[-1][0]
        return cls(journal, name, head)

    def keep(self, message: Message) -> int:
        """Store a message as a new one, and return its number."""
        stored = _Stored(message.role, message.blocks, message.native, is_note=message.is_note)
        return self._add(stored, message.blocks)

    def keep_quote(self, heading: str, body: str, call: CallPlace | None) -> int:
        """Store a user message whose body stands in this log already, as an argument of `call`."""
        whole = (Text(heading + body),)
        return self._add(_Stored("user", (Text(heading),) if call else whole, quotes=call), whole)

    def _add(self, stored: _Stored, blocks: tuple[Block, ...]) -> int:
        if self.closed is not None:
            raise self.closed
        number = self.stream.append(stored)
        self._remember(
            number,
            Message(stored.role, blocks, native=stored.native, id=number, is_note=stored.is_note),
        )
        return number

    def _remember(self, number: int, message: Message) -> None:
        self._recent[number] = message
        if len(self._recent) > self._trim_at:
            for old in list(self._recent)[: -CACHED_MESSAGES // 2]:
                if not self.stream.committed < old <= self.stream.head:
                    del self._recent[old]
            self._trim_at = max(CACHED_MESSAGES, 2 * len(self._recent))

    def number(self, message: Message) -> int:
        """The number of a message that came from this log; any other must have none."""
        return message.id or self.keep(message)

    async def fetch(self, numbers: Sequence[int]) -> list[Message]:
        """Raises StoreError."""
        try:
            return [self._recent[number] for number in numbers]
        except KeyError:
            found = {n: self._recent[n] for n in numbers if n in self._recent}
        rows = await self._read(sorted(set(numbers).difference(found)))
        quoted = list({stored.quotes[0] for stored in rows.values() if stored.quotes})
        sources = dict(zip(quoted, await self.fetch(quoted), strict=True))
        for number, stored in rows.items():
            message = Message(
                stored.role, stored.blocks, native=stored.native, id=number, is_note=stored.is_note
            )
            found[number] = message
            if stored.quotes:
                source, position = stored.quotes
                call = sources[source].tool_calls[position]
                message.blocks = (Text(message.text + _BODY.decode(call.arguments.strip()).body),)
            self._remember(number, message)  # a step's message may go to thousands more
        return [found[number] for number in numbers]

    async def _read(self, numbers: list[int]) -> dict[int, _Stored]:
        found: dict[int, _Stored] = {}
        wanted = set(numbers)
        name = self.stream.name
        for position, number in enumerate(numbers):
            if number in found:
                continue
            left = len(numbers) - position
            # Read ahead only where the wanted messages lie close together.
            limit = min(left, 256) if numbers[-1] - number < 16 * left else 1
            for last, data in await self._store.read(name, number - 1, limit):
                row = decode(_ROW, data, f"{name} row {last}")
                numbered = enumerate(row, last - len(row) + 1)
                found.update((n, stored) for n, stored in numbered if n in wanted)
                if last >= numbers[-1]:
                    break
            if number not in found:
                raise StoreError(f"the store lacks {name} entry {number}", code="store_damaged")
        return found

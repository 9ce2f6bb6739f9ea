"""Random access to a tar stream that is stored as separately expandable frames."""

from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator, Callable

from mobpack_runtime.limits.packs import CACHED_FRAMES
from mobpack_runtime.pack.errors import damaged
from mobpack_runtime.pack.ports import ByteSource

_FIRST_READ_BYTES = 128 << 10
_READ_BYTES = 4 << 20


class Container:
    """A source whose start stays in memory, since each read may be a network request."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self.size = source.size
        self.start = b""

    async def load_start(self, length: int) -> None:
        """Make `start` at least this long. Raises PackError."""
        have = len(self.start)
        if length > have:
            guess = max(_FIRST_READ_BYTES, 4 * have)
            known = getattr(self._source, "start_size", 0)
            ahead = min(self.size, known if known >= length else guess)
            self.start += await self.read(have, max(length, ahead) - have)

    async def read(self, offset: int, length: int) -> bytes:
        """Exactly these bytes. Raises PackError."""
        data = self.start[offset : offset + length]
        if len(data) < length and offset + length <= self.size:
            data += await self._source.read(offset + len(data), length - len(data))
        if len(data) != length:
            raise damaged("it is cut short")
        return data


class Body:
    """Frame n is `places[n]:places[n + 1]` of the container, `starts[n]:starts[n + 1]` of the tar.

    Nothing that comes out of it has been checked.
    """

    def __init__(
        self,
        container: Container,
        places: list[int],
        starts: list[int],
        expand: Callable[[int, bytes], bytes],
    ) -> None:
        self.places = places
        self.starts = starts
        self._container = container
        self._expand = expand
        self._recent: dict[int, bytes] = {}

    def place_after(self, end: int) -> int:
        """How much of the container is needed to read the tar up to `end`."""
        return self.places[bisect_left(self.starts, end)]

    async def pieces(self, start: int, end: int) -> AsyncIterator[memoryview]:
        """Raises PackError."""
        if end > self.starts[-1]:
            raise damaged("its tar stream ends early")
        places = self.places
        last_place = self.place_after(end)
        fetched = b""
        fetched_at = 0
        while start < end:
            number = bisect_right(self.starts, start) - 1
            frame = self._recent.pop(number, None)
            if frame is None:
                low = places[number]
                high = places[number + 1]
                if high > fetched_at + len(fetched):
                    reach = places[bisect_left(places, min(last_place, low + _READ_BYTES))]
                    fetched = await self._container.read(low, reach - low)
                    fetched_at = low
                frame = self._expand(number, fetched[low - fetched_at : high - fetched_at])
                if len(frame) != self.starts[number + 1] - self.starts[number]:
                    raise damaged("a frame expands to the wrong size")
            self._recent[number] = frame
            if len(self._recent) > CACHED_FRAMES:
                del self._recent[next(iter(self._recent))]
            piece = memoryview(frame)[start - self.starts[number] : end - self.starts[number]]
            start += len(piece)
            yield piece

    async def read(self, start: int, end: int) -> bytes:
        return b"".join([piece async for piece in self.pieces(start, end)])

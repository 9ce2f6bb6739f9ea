"""A store that ends with the process."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from mobpack_runtime.errors import StoreError
from mobpack_runtime.ports import Row


class MemoryStore:
    def __init__(self) -> None:
        self._streams: dict[str, list[tuple[int, bytes]]] = {}
        self._documents: dict[str, bytes] = {}
        self._keys: list[str] = []  # of the documents, in order
        self._locks: set[str] = set()

    async def commit(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        for name, number, _ in rows:
            if name in self._streams and self._streams[name][-1][0] >= number:
                raise StoreError(f"{name} has a row {number} already", code="store_conflict")
        for name, number, data in rows:
            self._streams.setdefault(name, []).append((number, data))
        for key, value in documents.items():
            if value is not None:
                if key not in self._documents:
                    insort(self._keys, key)
                self._documents[key] = value
            elif self._documents.pop(key, None) is not None:
                del self._keys[bisect_left(self._keys, key)]

    async def read(self, stream: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        rows = self._streams.get(stream, [])
        start = bisect_right(rows, after, key=lambda row: row[0])
        return rows[start : start + limit]

    async def get(self, key: str) -> bytes | None:
        return self._documents.get(key)

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        start = bisect_left(self._keys, prefix)
        end = bisect_left(self._keys, prefix + "\U0010ffff")
        return [(key, self._documents[key]) for key in self._keys[start:end]]

    async def folders(self, prefix: str) -> list[str]:
        names = (name for name in self._streams if name.startswith(prefix))
        return sorted({name.removeprefix(prefix).partition("/")[0] for name in names})

    async def erase(self, *prefixes: str, compact: bool = True) -> None:
        for prefix in prefixes:
            await self.commit([], {key: None for key, _ in await self.scan(prefix)})
        for name in [name for name in self._streams if name.startswith(prefixes)]:
            del self._streams[name]

    async def lock(self, name: str) -> Callable[[], None] | None:
        if name in self._locks:
            return None
        self._locks.add(name)
        return partial(self._locks.discard, name)

    async def is_locked(self, name: str) -> bool:
        return name in self._locks

    async def close(self) -> None:
        """The content stays, so that another runtime can open it."""

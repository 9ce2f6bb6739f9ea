"""The `Store` port on IndexedDB and Web Locks, shared by the tabs of one site."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self

import js
from pyodide.ffi import JsException, create_once_callable, create_proxy, to_js

from mobpack_runtime.browser.ffi import Js, event, options
from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.web import STORE_OPEN_SECONDS
from mobpack_runtime.ports import Row

SCHEMA_VERSION = 1

_LAST = "\uffff\uffff"  # IndexedDB orders text by UTF-16 unit
_TABLES = ("rows", "documents")  # keyed by [stream, number], and by name


class IndexedStore:
    def __init__(self, database: Js) -> None:
        self._database = database
        self._tables = to_js(_TABLES)
        self._durable = options(durability="strict")
        self._releasing: dict[str, Js] = {}
        # Otherwise a newer version of the site, in another tab, would wait for this one.
        database.onversionchange = create_once_callable(lambda _: database.close())

    @classmethod
    async def open(cls, name: str) -> Self:
        """Raises StoreError, with code `store_refused` if the browser allows no storage."""

        def create_tables(_: Js) -> None:
            for table in _TABLES:
                request.result.createObjectStore(table)

        try:
            request = js.indexedDB.open(name, SCHEMA_VERSION)
            request.onupgradeneeded = create_proxy(create_tables)
            async with asyncio.timeout(STORE_OPEN_SECONDS):
                if await event(request, "onsuccess", "onerror") == "success":
                    return cls(request.result)
            problem = request.error
        except JsException as error:
            problem = error
        except TimeoutError:
            raise _refused("it did not open") from None
        if problem.name == "VersionError":
            raise StoreError(
                "a newer mobpack stored this site's runs; reload to get the newest version",
                code="store_too_new",
            )
        raise _refused(f"{problem.name}: {problem.message}")

    @asynccontextmanager
    async def _transaction(self, mode: str) -> AsyncIterator[tuple[Js, Js]]:
        """Make requests in the block, without awaiting. Their results are there after it."""
        try:
            transaction = self._database.transaction(self._tables, mode, self._durable)
            try:
                yield transaction.objectStore("rows"), transaction.objectStore("documents")
            except BaseException:
                transaction.abort()
                raise
        except JsException as error:
            raise _failure(error) from None
        if await event(transaction, "oncomplete", "onabort") == "abort":
            raise _failure(transaction.error)

    async def commit(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        async with self._transaction("readwrite") as (row_table, document_table):
            add = row_table.add
            for stream, number, data in rows:
                add(to_js(data), to_js((stream, number)))
            for key, value in documents.items():
                if value is None:
                    document_table.delete(key)
                else:
                    document_table.put(to_js(value), key)

    async def read(self, stream: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        if limit == 0:  # to IndexedDB, a count of 0 means all
            return []
        span = js.IDBKeyRange.bound(to_js((stream, after)), to_js((stream, float("inf"))), True)
        async with self._transaction("readonly") as (rows, _):
            keys = rows.getAllKeys(span, limit)
            values = rows.getAll(span, limit)
        found = zip(keys.result, values.result, strict=True)
        return [(key[1], value.to_bytes()) for key, value in found]

    async def get(self, key: str) -> bytes | None:
        async with self._transaction("readonly") as (_, documents):
            request = documents.get(key)
        return None if (value := request.result) is None else bytes(value.to_bytes())

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        span = js.IDBKeyRange.bound(prefix, prefix + _LAST)
        async with self._transaction("readonly") as (_, documents):
            keys = documents.getAllKeys(span)
            values = documents.getAll(span)
        found = zip(keys.result, values.result, strict=True)
        return sorted((key, value.to_bytes()) for key, value in found)

    async def folders(self, prefix: str) -> list[str]:
        found: set[str] = set()
        start = prefix
        while True:
            async with self._transaction("readonly") as (rows, _):
                first = rows.getKey(_streams_between(start, prefix + _LAST))
            if first.result is None:
                return sorted(found)
            folder, slash, _ = first.result[0].removeprefix(prefix).partition("/")
            found.add(folder)
            start = prefix + folder + (slash + _LAST if slash else "\0")

    async def erase(self, *prefixes: str, compact: bool = True) -> None:
        """The browser compacts its files when it chooses. A page cannot ask for that."""
        async with self._transaction("readwrite") as (rows, documents):
            for prefix in prefixes:
                rows.delete(_streams_between(prefix, prefix + _LAST))
                documents.delete(js.IDBKeyRange.bound(prefix, prefix + _LAST))

    async def lock(self, name: str) -> Callable[[], None] | None:
        if (releasing := self._releasing.pop(name, None)) is not None:
            await releasing  # a release takes effect only later
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        hold = js.Promise.withResolvers()

        def keep(lock: Js) -> Js:
            granted.set_result(bool(lock))
            return hold.promise

        def release() -> None:
            hold.resolve()
            self._releasing[name] = request

        request = js.navigator.locks.request(
            f"{self._database.name}:{name}", options(ifAvailable=True), create_once_callable(keep)
        )
        held = False
        try:
            await asyncio.wait([granted, request], return_when=asyncio.FIRST_COMPLETED)
            held = granted.result() if granted.done() else request.result()
        except JsException as error:
            raise _failure(error) from None
        finally:
            if not held:
                hold.resolve()
        return release if held else None

    async def is_locked(self, name: str) -> bool:
        if (releasing := self._releasing.get(name)) is not None:
            await releasing
        try:
            locks = await js.navigator.locks.query()
        except JsException as error:
            raise _failure(error) from None
        return any(lock.name == f"{self._database.name}:{name}" for lock in locks.held)

    async def close(self) -> None:
        self._database.close()


def _streams_between(first: str, last: str) -> Js:
    return js.IDBKeyRange.bound(to_js([first]), to_js([last]))


def _refused(reason: str) -> StoreError:
    return StoreError(
        f"the browser does not let this site store its runs ({reason}); allow it to keep site data",
        code="store_refused",
    )


def _failure(error: Js) -> StoreError:
    if error and error.name == "QuotaExceededError":
        return StoreError(
            "the browser's storage for this site is full. What was recorded is safe, so free some "
            "space, reload and resume",
            code="store_full",
        )
    if error and error.name == "ConstraintError":
        return StoreError("another tab has written to this run; reload", code="store_conflict")
    reason = f"{error.name}: {error.message}" if error else "it gave no reason"
    return StoreError(f"the browser's storage failed ({reason}); reload the page")

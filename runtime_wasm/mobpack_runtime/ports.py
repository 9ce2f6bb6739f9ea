"""What a platform supplies. The rest of the runtime does no I/O of its own.

Waiting goes through the asyncio loop, which both platforms have. The ports that reading a pack
needs (bytes, zstd, the signature check) are in `mobpack_runtime.pack`.
"""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from mobpack_runtime.errors import MobpackError

# Seconds since the Unix epoch.
Clock = Callable[[], float]

# A stream's name, the row's number in it, and its bytes. Numbers rise, with gaps.
Row = tuple[str, int, bytes]


class NetworkError(MobpackError):
    """No connection could be made, or it broke. Code `blocked` means that a retry cannot help.

    The fact `is_outage` says that the address is known to be right.
    """

    code = "network_error"


class HttpResponse(Protocol):
    @property
    def status(self) -> int: ...

    def header(self, name: str) -> str | None: ...

    def chunks(self) -> AsyncIterator[bytes]:
        """The body as it arrives. Raises NetworkError."""


class Http(Protocol):
    def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AbstractAsyncContextManager[HttpResponse]:
        """Send a request, following no redirect. Leaving the block ends it. Raises NetworkError."""

    async def close(self) -> None: ...


class Store(Protocol):
    """Append-only streams beside replaceable documents. Every method may raise StoreError."""

    async def commit(self, rows: Sequence[Row], documents: Mapping[str, bytes | None]) -> None:
        """Write all or nothing, durably. None deletes a document. A row is never overwritten."""

    async def read(self, stream: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        """Up to `limit` rows numbered above `after`, in order."""

    async def get(self, key: str) -> bytes | None: ...

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        """The documents whose key starts with `prefix`, in key order."""

    async def folders(self, prefix: str) -> list[str]:
        """What follows `prefix` in the names of streams, up to the next slash. Sorted."""

    async def erase(self, *prefixes: str, compact: bool = True) -> None:
        """Remove the streams and documents whose name starts with one of `prefixes`, all or none.

        Compacting then leaves no trace of anything that was ever removed or replaced, and gives
        its space back. It may take as long as copying the store, so erase many things at once.
        """

    async def lock(self, name: str) -> Callable[[], None] | None:
        """Take a lock that ends with its holder. Return its release, or None if it is held."""

    async def is_locked(self, name: str) -> bool:
        """Whether anyone holds the lock. Asking never keeps another from taking it."""

    async def close(self) -> None: ...


class Span(Protocol):
    def end(self, attributes: Mapping[str, object] | None = None, error: str | None = None) -> None:
        """`error` names the kind of failure, if there was one."""


class Tracer(Protocol):
    def span(
        self, name: str, attributes: Mapping[str, object], parent: Span | None = None
    ) -> Span: ...

    def flush(self) -> None: ...

"""Large or binary content, kept apart from the messages that refer to it."""

from typing import Protocol

from mobpack_runtime.store.journal import Journal

BLOB_SCHEME = "blob:"


class BlobStore(Protocol):
    async def put(self, key: str, data: bytes) -> None:
        """The blob must be durable no later than the next commit of the journal."""

    async def get(self, key: str) -> bytes | None: ...


class JournalBlobs:
    """The default: blobs are documents in the mob's own store."""

    def __init__(self, journal: Journal, prefix: str) -> None:
        self._journal = journal
        self._prefix = prefix

    async def put(self, key: str, data: bytes) -> None:
        self._journal.put(self._prefix + key, data)

    async def get(self, key: str) -> bytes | None:
        await self._journal.sync()
        return await self._journal.store.get(self._prefix + key)


async def keep_blob(blobs: BlobStore, data: bytes) -> str:
    """Store `data` under its hash, and return a reference to it."""
    import hashlib

    key = hashlib.sha256(data).hexdigest()
    await blobs.put(key, data)
    return BLOB_SCHEME + key

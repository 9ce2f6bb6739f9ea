"""A site's large pack, which is many small files. Only a page that has one loads this module.

A piece is taken from the store, or else from the browser's cache or the host. The store keeps
each piece once, whichever versions of the pack have it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection

from mobpack_runtime.browser.site_file import PIECE_SUFFIX, PIECES_FOLDER
from mobpack_runtime.limits.web import KEEP_WHOLE_PACK_BYTES, PIECES_AT_ONCE
from mobpack_runtime.pack import PackPlatform
from mobpack_runtime.pack.errors import damaged
from mobpack_runtime.pack.pieces import PiecesSource, parse_piece_list, piece_name
from mobpack_runtime.ports import NetworkError, Store

# Given a URL and a `cache` mode of `fetch`. Raises NetworkError.
FetchFile = Callable[[str, str], Awaitable[bytes]]

_STORED = "pieces/"


class SitePieces:
    """A `ByteSource`. Its methods raise PackError, NetworkError or StoreError."""

    @classmethod
    async def open(
        cls, url: str, listing: bytes, store: Store, fetch: FetchFile, platform: PackPlatform
    ) -> "SitePieces":
        """`listing` is the list of pieces that lies, or once lay, at `url`."""
        pieces = cls(url, listing, store, fetch)
        pieces._source = await PiecesSource.open(pieces.listed, pieces._load, platform)
        pieces.size = pieces._source.size
        pieces.start_size = pieces._source.start_size
        return pieces

    _source: PiecesSource
    size: int
    start_size: int

    def __init__(self, url: str, listing: bytes, store: Store, fetch: FetchFile) -> None:
        self.url = url
        self.listing = listing
        self.listed = parse_piece_list(listing)
        self._store = store
        self._fetch = fetch
        self._held: dict[str, bytes] = {}
        self._room = KEEP_WHOLE_PACK_BYTES
        self._requests = asyncio.Semaphore(PIECES_AT_ONCE)

    async def read(self, offset: int, length: int) -> bytes:
        return await self._source.read(offset, length)

    async def keep(self) -> None:
        """Store all of a small pack, and of a large one the pieces that were read."""
        names = self.listed.names() if self.size <= KEEP_WHOLE_PACK_BYTES else list(self._held)
        contents = await asyncio.gather(*map(self._load, names))
        new = {
            _STORED + name: data
            for name, data in zip(names, contents, strict=True)
            if await self._store.get(_STORED + name) != data
        }
        await self._store.commit([], new)

    async def _load(self, name: str) -> bytes:
        data = self._held.get(name) or await self._find(name)
        if name not in self._held and len(data) <= self._room:
            self._held[name] = data
            self._room -= len(data)
        return data

    async def _find(self, name: str) -> bytes:
        stored = await self._store.get(_STORED + name)
        if stored and piece_name(stored) == name:
            return stored
        url = f"{self.url.rsplit('/', 2)[0]}/{PIECES_FOLDER}/{name}{PIECE_SUFFIX}"
        async with self._requests:
            # However old a cached copy is: many hosts call every file new after a deployment.
            try:
                if piece_name(data := await self._fetch(url, "force-cache")) == name:
                    return data
            except NetworkError:
                pass  # the cache keeps failures too
            if piece_name(data := await self._fetch(url, "reload")) != name:
                raise damaged(f"{url} does not match its name")
        return data


async def drop_pieces(store: Store, listings: Collection[bytes]) -> int:
    """Remove the stored pieces that none of these lists names. Returns the bytes freed."""
    needed = {_STORED + name for each in listings for name in parse_piece_list(each).names()}
    spare = {key: len(data) for key, data in await store.scan(_STORED) if key not in needed}
    await store.commit([], dict.fromkeys(spare))
    return sum(spare.values())

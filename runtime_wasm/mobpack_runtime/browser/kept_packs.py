"""The `KeptPacks` of a site: each run's pack, among the documents of its store.

Of a large pack at a URL it keeps only the pieces that were read, which hold the whole team. So a
run starts without downloading the assets, and resumes after the pack has left the site.

One digest may have several copies, with different signatures. The first is described at
`shelf/DIGEST`, and each later one at `shelf/DIGEST+ID`. A pack that came as a list of pieces
has the list there, and shares the pieces with its other versions: see `pieces.py`.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from hashlib import sha256
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import InputError, RefusedError, StoreError
from mobpack_runtime.limits.web import KEEP_WHOLE_PACK_BYTES, KEPT_PIECE_BYTES, PACK_HEAD_BYTES
from mobpack_runtime.pack import ByteSource, PackPlatform, VerifiedPack, best_copy, open_pack
from mobpack_runtime.ports import Store
from mobpack_runtime.store.journal import decode, encode
from mobpack_signing.trust import TrustPolicy

if TYPE_CHECKING:
    from mobpack_runtime.browser.pieces import SitePieces

FetchRange = Callable[[str, int, int], Awaitable[bytes]]

_DIGEST_CHARS = 64
_LISTING = "listing"


class Fetcher(Protocol):
    async def fetch_range(self, url: str, offset: int, length: int) -> bytes: ...

    async def fetch_file(self, url: str, cache: str) -> bytes: ...


class PiecedSource:
    """A pack of which some pieces are at hand, and the rest is at a URL."""

    def __init__(self, size: int, url: str, fetch_range: FetchRange) -> None:
        self.size = size
        self.url = url
        self.lengths: dict[int, int] = {}  # of the pieces at hand, by offset
        self._held: dict[int, bytes] = {}
        self._fetch_range = fetch_range

    def hold(self, offset: int, data: bytes) -> None:
        if sum(map(len, self._held.values())) + len(data) <= KEEP_WHOLE_PACK_BYTES:
            self._held[offset] = data
            self.lengths[offset] = len(data)

    async def read(self, offset: int, length: int) -> bytes:
        parts = []
        end = offset + length
        while offset < end:
            around = (at for at, size in self.lengths.items() if at <= offset < at + size)
            if (start := next(around, None)) is None:
                part = await self._fetch_range(self.url, offset, end - offset)
                self.hold(offset, part)
            else:
                piece = self._held.get(start) or await self._load(start)
                part = piece[offset - start : end - start]
            if not part:
                break  # the reader reports a pack that is cut short
            parts.append(part)
            offset += len(part)
        return b"".join(parts)

    async def _load(self, offset: int) -> bytes:
        return b""


class _Kept(Struct):
    size: int
    url: str
    folder: str
    lengths: dict[int, int]
    from_folder: bool
    is_listed: bool = False  # in `folder` is a list of pieces


_KEPT = msgspec.json.Decoder(_Kept)


class _KeptSource(PiecedSource):
    def __init__(self, kept: _Kept, store: Store, fetch_range: FetchRange) -> None:
        super().__init__(kept.size, kept.url, fetch_range)
        self.lengths = kept.lengths
        self._folder = kept.folder
        self._store = store

    async def _load(self, offset: int) -> bytes:
        return await self._store.get(f"{self._folder}{offset}") or b""


class PacksInStore:
    def __init__(
        self, store: Store, trust: TrustPolicy, platform: PackPlatform, fetcher: Fetcher
    ) -> None:
        self._store = store
        self._trust = trust
        self._platform = platform
        self._fetcher = fetcher
        self._open: dict[str, VerifiedPack] = {}
        self._listed: dict[ByteSource, SitePieces] = {}

    async def in_pieces(self, url: str, listing: bytes) -> ByteSource:
        """The pack whose list of pieces is at `url`. Raises PackError or NetworkError."""
        from mobpack_runtime.browser.pieces import SitePieces

        pieces = await SitePieces.open(
            url, listing, store=self._store, fetch=self._fetcher.fetch_file, platform=self._platform
        )
        self._listed[pieces] = pieces
        return pieces

    async def open(self, source: ByteSource, *, from_folder: bool = False) -> VerifiedPack:
        """Raises RefusedError."""
        pack = await self._verify(source, from_folder)
        self._open[pack.digest] = pack
        return pack

    async def keep(self, pack: VerifiedPack) -> None:
        """Raises StoreError or NetworkError."""
        key = f"shelf/{pack.digest}"
        source = pack.source
        if isinstance(source, _KeptSource):
            return
        copy_id = await _copy_id(pack)
        copies = await self._copies(pack.digest)
        folder = f"{key}/{copy_id}/"
        if any(copy.folder == folder for copy in copies):
            return
        kept = _Kept(
            size=source.size, url="", folder=folder, lengths={}, from_folder=pack.from_folder
        )
        if pieces := self._listed.get(source):
            kept.url = pieces.url
            kept.is_listed = True
            # The list first, so that no other page takes its pieces for spare ones.
            await self._store.commit([], {folder + _LISTING: pieces.listing})
            await pieces.keep()
        else:
            kept.url = source.url if isinstance(source, PiecedSource) else ""
            kept.lengths = _spans_to_keep(source)
        for at, length in kept.lengths.items():
            await self._store.commit([], {f"{folder}{at}": await source.read(at, length)})
        await self._store.commit([], {f"{key}+{copy_id}" if copies else key: encode(kept)})

    async def reopen(self, digest: str) -> VerifiedPack:
        """Raises RefusedError, or InputError if it was never kept."""
        if digest in self._open:
            return self._open[digest]
        if not (copies := await self._copies(digest)):
            raise InputError(f"this browser does not have the pack {digest}", code="pack_missing")
        opened: list[VerifiedPack] = []
        refusals: list[RefusedError] = []
        for copy in copies:
            try:
                opened.append(await self._verify(await self._source_of(copy), copy.from_folder))
            except RefusedError as error:
                refusals.append(error)
        if (pack := best_copy(digest, opened, refusals)) is None:
            raise StoreError("the stored pack is not the run's own", code="store_damaged")
        self._open[digest] = pack
        return pack

    async def drop_unreferenced(self, referenced: Callable[[], Awaitable[Collection[str]]]) -> int:
        """Remove each pack whose digest `referenced` lacks, unless this page has opened it."""
        return await self.drop_all_but(referenced, self._open)

    async def drop_all_but(
        self, referenced: Callable[[], Awaitable[Collection[str]]], digests: Collection[str] = ()
    ) -> int:
        """Returns the bytes freed."""
        from mobpack_runtime.browser.pieces import drop_pieces

        sizes: Counter[str] = Counter()
        listings: dict[str, bytes] = {}
        for key, value in await self._store.scan("shelf/"):
            sizes[_digest_in(key)] += len(value)
            if key.endswith(_LISTING):
                listings[key] = value
        spare = set(sizes).difference(await referenced(), digests)
        needed = [value for key, value in listings.items() if _digest_in(key) not in spare]
        freed = await drop_pieces(self._store, needed) if len(needed) < len(listings) else 0
        await self._store.erase(*(f"shelf/{digest}" for digest in spare))
        return freed + sum(sizes[digest] for digest in spare)

    async def _source_of(self, kept: _Kept) -> ByteSource:
        if not kept.is_listed:
            return _KeptSource(kept, self._store, self._fetcher.fetch_range)
        return await self.in_pieces(kept.url, await self._store.get(kept.folder + _LISTING) or b"")

    async def _verify(self, source: ByteSource, from_folder: bool) -> VerifiedPack:
        return await open_pack(source, self._trust, self._platform, from_folder=from_folder)

    async def _copies(self, digest: str) -> list[_Kept]:
        key = f"shelf/{digest}"
        first = await self._store.get(key)
        later = [data for _, data in await self._store.scan(f"{key}+")]
        records = [first, *later]
        return [decode(_KEPT, data, f"the pack {digest}") for data in records if data is not None]


def _digest_in(key: str) -> str:
    return key.removeprefix("shelf/")[:_DIGEST_CHARS]


def _spans_to_keep(source: ByteSource) -> dict[int, int]:
    if isinstance(source, PiecedSource) and source.size > KEEP_WHOLE_PACK_BYTES:
        return dict(source.lengths)
    offsets = range(0, source.size, KEPT_PIECE_BYTES)
    return {at: min(KEPT_PIECE_BYTES, source.size - at) for at in offsets}


async def _copy_id(pack: VerifiedPack) -> str:
    """Tells apart copies with other signatures, from what is at hand without a download."""
    size = pack.source.size
    signed = [(each.fingerprint, each.signed_at, each.expires) for each in pack.signatures]
    at_hand = getattr(pack.source, "start_size", PACK_HEAD_BYTES)
    head = await pack.source.read(0, min(size, at_hand))
    return sha256(encode((size, pack.from_folder, signed)) + head).hexdigest()[:16]

"""The `PackShelf` of a site: each run's pack, among the documents of its store.

Of a large pack at a URL it keeps only the pieces that were read, which hold the whole team. So a
run starts without downloading the assets, and resumes after the pack has left the site.
"""

from collections.abc import Awaitable, Callable
from hashlib import sha256

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import InputError, StoreError
from mobpack_runtime.limits.web import KEEP_WHOLE_PACK_BYTES, KEPT_PIECE_BYTES
from mobpack_runtime.pack import ByteSource, PackPlatform, VerifiedPack, open_pack
from mobpack_runtime.ports import Store
from mobpack_runtime.store.journal import decode, encode
from mobpack_signing.trust import TrustPolicy

FetchRange = Callable[[str, int, int], Awaitable[bytes]]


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
        parts, end = [], offset + length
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


class _KeptSource(PiecedSource):
    def __init__(self, kept: _Kept, store: Store, fetch_range: FetchRange) -> None:
        super().__init__(kept.size, kept.url, fetch_range)
        self.lengths = kept.lengths
        self._folder = kept.folder
        self._store = store

    async def _load(self, offset: int) -> bytes:
        return await self._store.get(f"{self._folder}{offset}") or b""


class StoreShelf:
    def __init__(
        self, store: Store, trust: TrustPolicy, platform: PackPlatform, fetch_range: FetchRange
    ) -> None:
        self._store = store
        self._trust = trust
        self._platform = platform
        self._fetch_range = fetch_range
        self._open: dict[str, VerifiedPack] = {}

    async def open(self, source: ByteSource, *, from_folder: bool = False) -> VerifiedPack:
        """Raises RefusedError."""
        pack = await open_pack(source, self._trust, self._platform, from_folder=from_folder)
        self._open[pack.digest] = pack
        return pack

    async def keep(self, pack: VerifiedPack) -> None:
        """Raises StoreError or NetworkError."""
        key, source = f"shelf/{pack.digest}", pack.source
        if await self._store.get(key) is not None:
            return
        url = source.url if isinstance(source, PiecedSource) else ""
        if isinstance(source, PiecedSource) and source.size > KEEP_WHOLE_PACK_BYTES:
            lengths = dict(source.lengths)
        else:
            offsets = range(0, source.size, KEPT_PIECE_BYTES)
            lengths = {at: min(KEPT_PIECE_BYTES, source.size - at) for at in offsets}
        # Another tab may be keeping the same content with other signatures, so at other offsets.
        folder = f"{key}/{sha256(await source.read(0, lengths[0])).hexdigest()[:16]}/"
        for at, length in lengths.items():
            await self._store.commit([], {f"{folder}{at}": await source.read(at, length)})
        kept = _Kept(source.size, url, folder, lengths, pack.from_folder)
        await self._store.commit([], {key: encode(kept)})

    async def reopen(self, digest: str) -> VerifiedPack:
        """Raises RefusedError, or InputError if it was never kept."""
        if digest in self._open:
            return self._open[digest]
        if (record := await self._store.get(f"shelf/{digest}")) is None:
            raise InputError(f"this browser does not have the pack {digest}", code="pack_missing")
        kept = decode(msgspec.json.Decoder(_Kept), record, f"the pack {digest}")
        source = _KeptSource(kept, self._store, self._fetch_range)
        pack = await self.open(source, from_folder=kept.from_folder)
        if pack.digest != digest:
            raise StoreError("the stored pack is not the run's own", code="store_damaged")
        return pack

"""Searching and reading a pack's assets, by the index that it ships or by one made on the spot."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from mobpack_runtime.documents import Place
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import search as limits
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.search.assets import (
    FOLDER,
    AssetIndex,
    Unreadable,
    as_written,
    check_worth_reading,
    parts_of,
)
from mobpack_runtime.search.index import Passage
from mobpack_runtime.search.pacing import Pacer
from mobpack_runtime.search.ranking import Ranking, snippet_starts
from mobpack_runtime.search.shipped import ShippedIndex
from mobpack_runtime.search.terms import Postings
from mobpack_runtime.search.words import weigh_query


class Hit(Struct, frozen=True):
    path: str
    place: Place
    offset: int  # of the snippet, in characters
    snippet: str


class Library:
    """What all the mobs of one pack share. It outlives the open pack, so it holds none.

    Its methods raise InputError, and what `pack.read` raises.
    """

    def __init__(self, pack: VerifiedPack) -> None:
        self.paths = [path for path in pack.files if path.startswith(FOLDER)]
        self._source: ShippedIndex | _Made | None = None
        self._ranking: Ranking | None = None
        self._texts: dict[int, str] = {}  # the latest
        self._opening = asyncio.Lock()
        self._indexing = asyncio.Lock()

    @property
    def unreadable(self) -> list[str]:
        """The paths that the searches so far have passed over."""
        unreadable = self._source.unreadable if self._source else {}
        return [self.paths[number] for number in unreadable]

    async def search(self, pack: VerifiedPack, query: str) -> list[Hit]:
        source = await self._open(pack)
        async with self._indexing:
            if self._ranking is None:
                if isinstance(source, _Made):
                    await source.complete(pack)
                self._ranking = Ranking(source.lengths)
        weights = weigh_query(query)
        found = await source.postings(pack, list(weights))
        worth = self._ranking.worth(weights, found)
        passages = await source.passages(pack, self._ranking.best(weights, found))
        documents = list(dict.fromkeys(passage.document for passage in passages))
        # All at once, because each may be a request.
        texts = await asyncio.gather(*(self.text(pack, number) for number in documents))
        by_document = dict(zip(documents, texts, strict=True))
        cut = [by_document[passage.document][passage.start : passage.end] for passage in passages]
        return [
            Hit(
                path=self.paths[passage.document],
                place=passage.place,
                offset=passage.start + start,
                snippet=text[start : start + limits.SNIPPET_CHARS],
            )
            for passage, text, start in zip(passages, cut, snippet_starts(cut, worth), strict=True)
        ]

    async def text(self, pack: VerifiedPack, number: int) -> str:
        text = self._texts.pop(number, None) or await self._read(pack, number)
        self._texts[number] = text
        while (
            len(self._texts) > limits.CACHED_TEXTS
            or sum(map(len, self._texts.values())) > limits.MAX_ASSET_CHARS
        ):
            del self._texts[next(iter(self._texts))]
        return text

    async def _read(self, pack: VerifiedPack, number: int) -> str:
        source = await self._open(pack)
        path = self.paths[number]
        problem = source.unreadable.get(number)
        if problem and problem.code != "index_full":
            raise InputError(problem.message, code=problem.code)
        if source.has_seen(number) and not problem:
            return await source.extracted(pack, number) or as_written(await pack.read(path))
        check_worth_reading(path, pack.files[path].size)
        texts: list[str] = []
        parts = parts_of(path, await pack.read(path))
        await Pacer().run(map(texts.append, (part.text for part in parts)))
        return "".join(texts)

    async def _open(self, pack: VerifiedPack) -> "ShippedIndex | _Made":
        async with self._opening:
            if self._source is None:
                self._source = await ShippedIndex.open(pack, self.paths) or _Made(self.paths)
        return self._source


class _Made:
    """For a source folder, and for a pack that ships no index."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths  # in the pack's order, which expands each frame once
        self._assets = AssetIndex(limits.MAX_INDEXED_CHARS)
        self.lengths: list[int] = self._assets.index.lengths
        self.unreadable: dict[int, Unreadable] = self._assets.unreadable
        self._done = 0
        self._steps: Iterator[None] | None = None  # of the asset under way
        self._postings = lru_cache(limits.CACHED_TERMS)(self._assets.index.terms.postings)
        self._pacer = Pacer()

    async def passages(self, pack: VerifiedPack, numbers: list[int]) -> list[Passage]:
        return [self._assets.index.passages[number] for number in numbers]

    def has_seen(self, number: int) -> bool:
        return number < self._done

    async def complete(self, pack: VerifiedPack) -> None:
        """After a cancel or a failed download, the next search carries on."""
        for number in range(self._done, len(self._paths)):
            path = self._paths[number]
            if self._steps is None and self._assets.wants(number, path, pack.files[path].size):
                self._steps = self._assets.add(number, path, await pack.read(path))
            try:
                await self._pacer.run(self._steps or iter(()))
            except ImportError:  # a page could not fetch the reader, before anything was added
                self._steps = None
                raise
            self._steps = None
            self._done += 1

    async def postings(self, pack: VerifiedPack, terms: list[str]) -> Mapping[str, Postings]:
        return {term: self._postings(term) for term in terms}

    async def extracted(self, pack: VerifiedPack, number: int) -> str | None:
        return self._assets.texts.get(number)

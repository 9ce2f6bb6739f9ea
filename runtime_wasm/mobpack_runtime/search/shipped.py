"""Reading the index that a pack ships, as if its segments were one."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import TypeVar

from msgspec import Raw, msgpack, structs

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import search as limits
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.search import files
from mobpack_runtime.search.index import Passage
from mobpack_runtime.search.terms import Postings

T = TypeVar("T")


class ShippedIndex:
    """Its methods raise InputError, and what `pack.read` raises."""

    @classmethod
    async def open(cls, pack: VerifiedPack, paths: list[str]) -> "ShippedIndex | None":
        """None unless the pack has an index of just these assets, in the format known here."""
        if files.CATALOG_PATH not in pack.files:
            return None
        data = await pack.read(files.CATALOG_PATH)
        if _decode(data, files.Stamp) != files.stamp_of(pack.files[path] for path in paths):
            return None
        segments = _decode(data, files.Catalog).segments
        if sum(segment.documents for segment in segments) != len(paths):
            raise _malformed()
        if not all(0 <= n < segment.documents for segment in segments for n in segment.unreadable):
            raise _malformed()
        if not all(segment.passages_file() in pack.files for segment in segments):
            raise _malformed()
        return cls(segments)

    def __init__(self, segments: list[files.Segment]) -> None:
        self._segments = segments
        self._first_documents = list(accumulate((each.documents for each in segments), initial=0))
        self._first_passages = list(accumulate((len(each.lengths) for each in segments), initial=0))
        self.lengths = [length for segment in segments for length in segment.lengths]
        self.unreadable = {
            first + number: problem
            for first, segment in zip(self._first_documents, segments, strict=False)
            for number, problem in segment.unreadable.items()
        }
        self._passages: dict[int, list[Raw]] = {}  # by segment; each is decoded only for a hit
        self._word_files: dict[str, files.WordFile] = {}  # the latest
        self._word_bytes = 0
        self._terms: dict[str, Postings] = {}  # the latest
        self._fetching: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def has_seen(self, number: int) -> bool:
        return True

    async def passages(self, pack: VerifiedPack, numbers: list[int]) -> list[Passage]:
        places = [bisect_right(self._first_passages, number) - 1 for number in numbers]
        await asyncio.gather(*(self._load_passages(pack, place) for place in set(places)))
        found = []
        for number, place in zip(numbers, places, strict=True):
            passage = _decode(self._passages[place][number - self._first_passages[place]], Passage)
            if passage.document >= self._segments[place].documents:
                raise _malformed()
            document = self._first_documents[place] + passage.document
            found.append(structs.replace(passage, document=document))
        return found

    async def postings(self, pack: VerifiedPack, terms: list[str]) -> Mapping[str, Postings]:
        found = {term: self._terms.pop(term) for term in terms if term in self._terms}
        paths = {
            term: [segment.word_file(files.term_hash(term)) for segment in self._segments]
            for term in terms
            if term not in found
        }
        needed = {path for each in paths.values() for path in each if path in pack.files}
        word_files = await self._load_words(pack, needed)
        for term, each in paths.items():
            found[term] = self._joined(term, [word_files.get(path) for path in each])
        self._terms = dict(list((self._terms | found).items())[-limits.CACHED_TERMS :])
        return found

    async def extracted(self, pack: VerifiedPack, number: int) -> str | None:
        place = bisect_right(self._first_documents, number) - 1
        segment = self._segments[place]
        number -= self._first_documents[place]
        if (file := segment.text_files.get(number)) is None:
            return None
        path = segment.text_file(file)
        async with self._fetching[path]:  # or hits that share a file would each download it
            data = await pack.read(path)
        return _decode(data, dict[int, str]).get(number)

    async def _load_passages(self, pack: VerifiedPack, place: int) -> None:
        if place not in self._passages:
            segment = self._segments[place]
            passages = _decode(await pack.read(segment.passages_file()), list[Raw])
            if len(passages) != len(segment.lengths):
                raise _malformed()
            self._passages[place] = passages

    async def _load_words(self, pack: VerifiedPack, paths: set[str]) -> dict[str, files.WordFile]:
        kept = self._word_files
        loaded = {path: kept[path] for path in paths if path in kept}
        missing = sorted(paths - loaded.keys())
        # All at once, because each may be a request.
        contents = await asyncio.gather(*map(pack.read, missing))
        for path, data in zip(missing, contents, strict=True):
            try:
                loaded[path] = files.WordFile(data)
            except (ValueError, RecursionError):
                raise _malformed() from None
        for path, word_file in loaded.items():
            if kept.pop(path, None) is None:
                self._word_bytes += word_file.size
            kept[path] = word_file
        while self._word_bytes > limits.CACHED_WORD_BYTES:
            self._word_bytes -= kept.pop(next(iter(kept))).size
        return loaded

    def _joined(self, term: str, word_files: list[files.WordFile | None]) -> Postings:
        passages: list[int] = []
        counts: list[int] = []
        firsts = self._first_passages
        for place, word_file in enumerate(word_files):
            try:
                more, their_counts = word_file.find(term, firsts[place]) if word_file else ([], [])
            except ValueError:
                raise _malformed() from None
            if more and more[-1] >= firsts[place + 1]:
                raise _malformed()
            passages += more
            counts += their_counts
        return Postings(passages, counts)


def _decode(data: bytes | Raw, shape: type[T]) -> T:
    try:
        return msgpack.decode(data, type=shape)
    except (ValueError, RecursionError):
        raise _malformed() from None


def _malformed() -> InputError:
    message = "the pack's search index is malformed; its author must build it again"
    return InputError(message, code="bad_search_index")

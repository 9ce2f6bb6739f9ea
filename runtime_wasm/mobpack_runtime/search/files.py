"""The index as files of a pack, so that each is signed, verified and fetched like any other.

It has a segment for each stretch of the assets. A segment's files depend on no other assets, so
a change to one asset leaves most of the index as it was.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import accumulate, count
from operator import sub
from typing import Annotated
from zlib import crc32

from msgspec import Meta, Raw, Struct, msgpack

from mobpack_runtime.limits import search as limits
from mobpack_runtime.pack import FileEntry
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.search.assets import AssetIndex, Unreadable
from mobpack_runtime.search.index import Natural

FORMAT = 2
CATALOG_PATH = f"{SEARCH_FOLDER}catalog"


class Stamp(Struct, frozen=True):
    """An index whose stamp is not the expected one is passed over."""

    format: int
    assets: str  # a hash of their paths and contents


class Segment(Struct, frozen=True):
    """Its documents and passages are numbered from 0."""

    folder: str
    documents: Natural
    lengths: list[Natural]  # of its passages
    word_files: Annotated[int, Meta(ge=1)]
    text_files: dict[int, int]  # which one holds a document's extracted text
    unreadable: dict[int, Unreadable]

    def passages_file(self) -> str:
        return f"{SEARCH_FOLDER}{self.folder}/passages"

    def word_file(self, term_hash: int) -> str:
        return f"{SEARCH_FOLDER}{self.folder}/words/{term_hash % self.word_files}"

    def text_file(self, number: int) -> str:
        return f"{SEARCH_FOLDER}{self.folder}/texts/{number}"


class Catalog(Stamp, frozen=True):
    segments: list[Segment]


class _StoredWords(Struct, array_like=True, gc=False):
    terms: str  # with a space before and after each
    sizes: list[Natural]  # of each term's part of `postings`
    postings: bytes  # for each term, the gaps between its passages and then its count in each


_POSTINGS = msgpack.Decoder(list[Natural])


def stamp_of(assets: Iterable[FileEntry]) -> Stamp:
    listing = "".join([f"{entry.path}\0{entry.sha256}" for entry in assets])
    return Stamp(FORMAT, sha256(listing.encode()).hexdigest())


def term_hash(term: str) -> int:
    return crc32(term.encode())


class WordFile:
    """Only the terms that are looked up get decoded. Methods raise ValueError."""

    def __init__(self, data: bytes) -> None:
        stored = msgpack.decode(data, type=_StoredWords)
        if stored.terms.count(" ") != len(stored.sizes) + 1:
            raise ValueError("the terms and their postings do not match")
        self.size = len(data)
        self._terms = stored.terms
        self._starts = array("Q", accumulate(stored.sizes, initial=0))
        self._postings = stored.postings

    def find(self, term: str, first: int) -> tuple[list[int], list[int]]:
        """The term's passages, numbered from `first`, and its count in each."""
        if (at := self._terms.find(f" {term} ")) < 0:
            return [], []
        number = self._terms.count(" ", 0, at)
        stored = _POSTINGS.decode(self._postings[self._starts[number] : self._starts[number + 1]])
        half = len(stored) // 2
        if not half or len(stored) % 2 or 0 in stored[1:]:
            raise ValueError("a term's passages and counts do not match")
        stored[0] += first
        return list(accumulate(stored[:half])), stored[half:]


def catalog_file(stamp: Stamp, segments: list[Raw]) -> bytes:
    return msgpack.encode({"format": stamp.format, "assets": stamp.assets, "segments": segments})


def segment_files(assets: AssetIndex, paths: Sequence[str]) -> tuple[Segment, dict[str, bytes]]:
    """Its entry in the catalog, and its files by path. The same assets give the same bytes."""
    index = assets.index
    stored = {}
    total = 0
    encode = msgpack.Encoder().encode
    for term, uses in index.terms.all():
        if "\ufffd" not in term:  # the stemmer has cut into a character; nothing finds it
            postings = _postings(uses)
            stored[term] = encode(postings)
            total += len(postings) // 2
    groups = _grouped(assets.texts)
    segment = Segment(
        folder=sha256(paths[0].encode()).hexdigest()[:12],
        documents=len(paths),
        lengths=index.lengths,
        word_files=min(total // limits.WORD_FILE_POSTINGS + 1, limits.MAX_WORD_FILES),
        text_files={document: n for n, group in enumerate(groups) for document in group},
        unreadable=assets.unreadable,
    )
    words: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
    for term, data in stored.items():
        words[term_hash(term) % segment.word_files][term] = data

    contents: dict[str, object] = {segment.text_file(n): group for n, group in enumerate(groups)}
    contents[segment.passages_file()] = index.passages
    for number, terms in words.items():
        path = segment.word_file(number)
        sizes = list(map(len, terms.values()))
        contents[path] = _StoredWords(f" {' '.join(terms)} ", sizes, b"".join(terms.values()))
    return segment, {path: msgpack.encode(contents[path]) for path in sorted(contents)}


def _postings(uses: list[int]) -> list[int]:
    if len(uses) == 1:  # as most are
        return [uses[0], 1]
    # They ascend, so a passage's count is the gap between where its uses end and the last one's.
    end_of = dict(zip(uses, count(1), strict=False))
    ends = end_of.values()
    return [*map(sub, end_of, [0, *end_of]), *map(sub, ends, [0, *ends])]


def _grouped(texts: dict[int, str]) -> list[dict[int, str]]:
    groups: list[dict[int, str]] = []
    room = 0
    for document, text in texts.items():
        if len(text) > room:
            groups.append({})
            room = limits.TEXT_FILE_CHARS
        groups[-1][document] = text
        room -= len(text)
    return groups

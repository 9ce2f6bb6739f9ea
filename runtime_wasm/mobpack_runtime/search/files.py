"""The index as files of a pack, so that each is signed, verified and fetched like any other."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import accumulate
from operator import sub
from typing import Annotated
from zlib import crc32

from msgspec import Meta, Raw, Struct, msgpack

from mobpack_runtime.limits import search as limits
from mobpack_runtime.pack import FileEntry
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.search.assets import AssetIndex, Unreadable
from mobpack_runtime.search.index import Natural
from mobpack_runtime.search.terms import Postings

FORMAT = 1
CATALOG_PATH = f"{SEARCH_FOLDER}catalog"


class Stamp(Struct, frozen=True):
    """An index whose stamp is not the expected one is passed over."""

    format: int
    assets: str  # a hash of their paths and contents


class Catalog(Stamp, frozen=True):
    passages: list[Raw]  # each is decoded only for a hit
    lengths: list[Natural]
    word_files: Annotated[int, Meta(ge=1)]
    text_files: dict[int, int]  # which one holds a document's extracted text
    unreadable: dict[int, Unreadable]


class _StoredPostings(Struct, array_like=True, gc=False):
    gaps: list[Natural]  # between one passage's number and the next
    counts: list[Natural]


def stamp_of(assets: Iterable[FileEntry]) -> Stamp:
    listing = "".join([f"{entry.path}\0{entry.sha256}" for entry in assets])
    return Stamp(FORMAT, sha256(listing.encode()).hexdigest())


def word_file(term: str, word_files: int) -> str:
    return f"{SEARCH_FOLDER}words/{crc32(term.encode()) % word_files}"


def text_file(number: int) -> str:
    return f"{SEARCH_FOLDER}texts/{number}"


def decode_postings(stored: Raw) -> Postings:
    """Raises ValueError."""
    postings = msgpack.decode(stored, type=_StoredPostings)
    if len(postings.gaps) != len(postings.counts) or 0 in postings.gaps[1:]:
        raise ValueError("a term's passages and counts do not match")
    return Postings(list(accumulate(postings.gaps)), postings.counts)


def index_files(assets: AssetIndex, stamp: Stamp) -> dict[str, bytes]:
    """By path. The same assets give the same bytes."""
    index = assets.index
    stored = {}
    total = 0
    for term in index.terms.all():
        postings = index.terms.postings(term)
        gaps = list(map(sub, postings.passages, [0, *postings.passages]))
        stored[term] = Raw(msgpack.encode([gaps, postings.counts]))
        total += len(gaps)
    word_files = min(total // limits.WORD_FILE_POSTINGS + 1, limits.MAX_WORD_FILES)
    words: dict[str, dict[str, Raw]] = {}
    for term, raw in stored.items():
        words.setdefault(word_file(term, word_files), {})[term] = raw

    groups = _grouped(assets.texts)
    catalog = Catalog(
        format=stamp.format,
        assets=stamp.assets,
        passages=[Raw(msgpack.encode(passage)) for passage in index.passages],
        lengths=index.lengths,
        word_files=word_files,
        text_files={document: n for n, group in enumerate(groups) for document in group},
        unreadable=assets.unreadable,
    )
    texts = {text_file(number): group for number, group in enumerate(groups)}
    contents = {CATALOG_PATH: catalog, **texts, **words}
    return {path: msgpack.encode(contents[path]) for path in sorted(contents)}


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

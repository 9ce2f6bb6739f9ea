"""Ranked search over texts, on the FTS5 that SQLite has in CPython and in Pyodide."""

import asyncio
import re
import time
import unicodedata
import weakref
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from mobpack_runtime.limits import tools as limits

Query = Annotated[str, Meta(max_length=limits.MAX_QUERY_CHARS)]

# Chinese, Japanese and Thai have no spaces, so each of their characters is indexed as a word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_GAP = "\x1f"
_WORD = re.compile(r"[^\W_]+")

_TABLE = """CREATE VIRTUAL TABLE passages
    USING fts5(name, text, tokenize = 'porter unicode61 remove_diacritics 2')"""
_COUNT = "SELECT count(*) FROM passages(?)"
# A word in the name counts for three in the text.
_BEST = "SELECT rowid FROM passages(?) ORDER BY bm25(passages, 3, 1), rowid LIMIT ?"
_SNIPPET = "SELECT text, snippet(passages, 1, '', '', '', ?) FROM passages(?) WHERE rowid = ?"


class Hit(Struct, frozen=True):
    name: str
    offset: int  # of the snippet, in characters
    snippet: str


class TextIndex:
    """Case, accents and English word endings make no difference."""

    def __init__(self) -> None:
        import sqlite3

        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute(_TABLE)
        self._places: list[tuple[str, int]] = []  # by rowid
        self._reached: dict[str, int] = {}
        self._pause_at = 0.0

    async def add(self, name: str, text: str) -> None:
        """If this is cancelled, calling it again carries on."""
        start = self._reached.get(name, 0)
        while start < len(text):
            end = _passage_end(text, start)
            row = len(self._places), _spaced(name), _spaced(text[start:end])
            self._db.execute("INSERT INTO passages(rowid, name, text) VALUES (?, ?, ?)", row)
            self._places.append((name, start))
            start = self._reached[name] = end
            await self.pause()

    async def pause(self) -> None:
        """Let others run, if it is their turn."""
        if time.monotonic() > self._pause_at:
            await asyncio.sleep(0)
            self._pause_at = time.monotonic() + limits.INDEX_SLICE_SECONDS

    def search(self, query: str) -> list[Hit]:
        """The passages that have any of the query's words, best first."""
        self._db.commit()
        if not (match := self._match(query)):
            return []
        hits = []
        for (row,) in self._db.execute(_BEST, (match, limits.SEARCH_HITS)).fetchall():
            found = self._db.execute(_SNIPPET, (limits.SNIPPET_WORDS, match, row)).fetchone()
            text, snippet = (part.replace(_GAP, "") for part in found)
            name, start = self._places[row]
            hits.append(Hit(name, start + text.find(snippet), snippet[: limits.SNIPPET_CHARS]))
        return hits

    def _match(self, query: str) -> str:
        """Ranking costs time for every match, and the commonest words change it the least."""
        counts = {term: self._db.execute(_COUNT, (term,)).fetchone()[0] for term in _terms(query)}
        chosen: list[str] = []
        matches = 0
        for term in sorted(filter(counts.get, counts), key=counts.__getitem__):
            matches += counts[term]
            if chosen and matches > limits.MAX_RANKED_MATCHES:
                break
            chosen.append(term)
        return " OR ".join(chosen)


def _terms(query: str) -> list[str]:
    """Letters and digits in quotes, so never syntax. `ERR-42` also gives the phrase `err 42`."""
    terms: list[str] = []
    for chunk in unicodedata.normalize("NFC", query).split():
        words = _WORD.findall(_spaced(chunk))
        terms += [*words, *map(" ".join, pairwise(words))]
    return [f'"{term}"' for term in dict.fromkeys(terms)][: limits.MAX_QUERY_TERMS]


def _spaced(text: str) -> str:
    text = text.replace(_GAP, " ")
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: _GAP + _GAP.join(run[0]) + _GAP, text)


def _passage_end(text: str, start: int) -> int:
    end = start + limits.PASSAGE_CHARS
    if end >= len(text):
        return len(text)
    middle = (start + end) // 2
    return (text.rfind("\n", middle, end) + 1) or (text.rfind(" ", middle, end) + 1) or end

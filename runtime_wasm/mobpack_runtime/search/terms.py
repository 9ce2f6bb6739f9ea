"""Where each term is. A term is a word without its English ending.

SQLite's FTS5, which CPython and Pyodide both have, splits, stems and sorts words in C. Its
`ascii` tokenizer and its stemmer do not depend on its version.
"""

import sqlite3
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct, json

_TABLES = """
CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='porter ascii', content='', columnsize=0);
CREATE VIRTUAL TABLE terms USING fts5vocab(texts, row);
CREATE VIRTUAL TABLE uses USING fts5vocab(texts, instance);
"""


class Postings(Struct, frozen=True):
    passages: Sequence[int]  # ascending
    counts: Sequence[int]


class Terms:
    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.text_factory = _decode
        self._db.executescript(_TABLES)

    def add(self, passage: int, text: str) -> None:
        """`text` is as `words.prepared` gives it."""
        self._db.execute("INSERT INTO texts(rowid, text) VALUES (?, ?)", (passage, text))

    def all(self) -> Iterator[tuple[str, list[int]]]:
        """Each term, with its passage once for each use."""
        decode = json.Decoder(list[int]).decode
        query = "SELECT term, CAST(json_group_array(doc) AS BLOB) FROM uses GROUP BY term"
        return ((term, decode(passages)) for term, passages in self._db.execute(query))

    def postings(self, term: str) -> Postings:
        query = "SELECT json_group_array(doc) FROM uses WHERE term = ?"
        (passages,) = self._db.execute(query, [term]).fetchone()
        counts = Counter(json.decode(passages, type=list[int]))
        return Postings(list(counts), list(counts.values()))

    def in_order(self) -> list[str]:
        return [term for (term,) in self._db.execute("SELECT term FROM uses ORDER BY doc, offset")]


def terms_of(words: Collection[str]) -> dict[str, str]:
    """The term of each of the words that `words.words_of` gave."""
    terms = Terms()
    terms.add(0, " ".join(words))
    return dict(zip(words, terms.in_order(), strict=True))


def _decode(text: bytes) -> str:
    return text.decode(errors="replace")  # the stemmer may cut into a character

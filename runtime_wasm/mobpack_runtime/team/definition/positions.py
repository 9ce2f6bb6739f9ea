"""Where a key or an element stands in a document. Only a report with findings imports this.

Neither `tomllib` nor `json` keeps positions. Since they have accepted the text, telling its
strings from its brackets is enough here, and one scan serves both languages.
"""

import json
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from mobpack_runtime.team.definition.layout import Placeholder, is_toml_file

_TOKEN = re.compile(
    r"""\#[^\n]*
    | \"\"\" (?: [^"\\]++ | \\. | "(?!"") )*+ "{3,5}
    | ''' .*? '{3,5}
    | " (?: [^"\\]++ | \\. )*+ "
    | ' [^']* '
    | [\[\]{}=:,.]
    | [^\s\[\]{}=:,.\#"']+
    | \n""",
    re.VERBOSE | re.DOTALL,
)
_PARSERS_PLACE = re.compile(r"line (\d+),? column (\d+)")
_SHOWN_CHARS = 100

_Token = re.Match[str]
_Keys = tuple[str | int, ...]


class Place(Struct, frozen=True):
    line: int
    column: int
    excerpt: str


class SourceText:
    def __init__(self, path: str, text: str) -> None:
        self._text = text
        self._is_toml = is_toml_file(path)

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @cached_property
    def _scan(self) -> "_Scan | None":
        try:
            return _Scan(self._text, is_toml=self._is_toml)
        except (RecursionError, StopIteration, ValueError):  # the parser has refused it too
            return None

    def place_of(self, keys: _Keys) -> Place | None:
        """For a key that is missing, that of what should hold it."""
        if not keys or self._scan is None:  # a file that was refused whole is never scanned
            return None
        if isinstance(keys[-1], Placeholder) and (value := self._scan.values.get(keys[:-1])):
            placeholder = re.compile(r"\{\{\s*(" + re.escape(keys[-1]) + r")\s*\}\}")
            if written := placeholder.search(self._text, value.start(), value.end()):
                return self._place_of_span(*written.span(1))
        for length in range(len(keys), 0, -1):
            if token := self._scan.found.get(keys[:length]):
                return self._place_of_span(*token.span())
        return None

    def _place_of_span(self, start: int, end: int) -> Place:
        line = self._text.count("\n", 0, start) + 1
        column = start - self._text.rfind("\n", 0, start)
        return self._place(line, column, width=end - start)

    def place_named_in(self, syntax_error: str) -> Place | None:
        said = _PARSERS_PLACE.search(syntax_error)
        if said is None or not 0 < int(said[1]) <= len(self._lines):
            return None
        return self._place(int(said[1]), int(said[2]), width=1)

    def _place(self, line: int, column: int, *, width: int) -> Place:
        text = self._lines[line - 1]
        start = column - 1
        first = 0 if start + width <= _SHOWN_CHARS else max(start - _SHOWN_CHARS // 2, 0)
        last = first + _SHOWN_CHARS
        before = ("..." if first else "") + _plain(text[first:start])
        marked = _plain(text[start : min(start + width, last)])
        after = _plain(text[start + width : last]) + ("..." if len(text) > last else "")
        carets = " " * _cells(before) + "^" * max(_cells(marked), 1)
        margin = " " * len(str(line))
        excerpt = f" {line} | {before}{marked}{after}\n {margin} | {carets}"
        return Place(line, column, excerpt)


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _cells(text: str) -> int:
    """How wide a terminal draws it."""
    drawn = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in drawn)


class _Scan:
    """`found` has the first token of each key and element, and `values` each plain value."""

    def __init__(self, text: str, *, is_toml: bool) -> None:
        self.found: dict[_Keys, _Token] = {}
        self.values: dict[_Keys, _Token] = {}
        self._is_toml = is_toml
        self._rest = (token for token in _TOKEN.finditer(text) if not token[0].startswith("#"))
        self._table_counts: Counter[_Keys] = Counter()  # of each array of tables so far
        if is_toml:
            self._statements()
        else:
            self._value((), next(self._words()))

    def _words(self) -> Iterator[_Token]:
        return (token for token in self._rest if token[0] != "\n")

    def _statements(self) -> None:
        table: _Keys = ()
        for token in self._words():
            if token[0] == "[":
                table = self._header()
            else:
                self._entry(table, token)
            for rest in self._rest:  # of a number, a time or a header's brackets
                if rest[0] == "\n":
                    break

    def _header(self) -> _Keys:
        token = next(self._rest)
        is_array = token[0] == "["
        at = self._key((), next(self._rest) if is_array else token)
        if not is_array:
            return at
        self._table_counts[at] += 1
        at = (*at, self._table_counts[at] - 1)
        self.found[at] = token
        return at

    def _key(self, at: _Keys, token: _Token) -> _Keys:
        """Read a key, dotted or not, and the sign that ends it."""
        while True:
            if at in self._table_counts:
                at = (*at, self._table_counts[at] - 1)
            at = (*at, self._name(token[0]))
            self.found.setdefault(at, token)
            if next(self._words())[0] != ".":
                return at
            token = next(self._rest)

    def _name(self, written: str) -> str:
        if written[0] not in "\"'":
            return written
        if "\\" not in written:
            return written[1:-1]
        return str(tomllib.loads(f"k={written}")["k"] if self._is_toml else json.loads(written))

    def _entry(self, at: _Keys, token: _Token) -> None:
        key = self._key(at, token)
        self._value(key, next(self._words()))

    def _value(self, at: _Keys, opening: _Token) -> None:
        if opening[0] not in ("[", "{"):
            self.values[at] = opening
            return
        count = 0
        awaits_element = True
        for token in self._words():
            if token[0] in ("]", "}"):
                return
            if awaits_element and opening[0] == "{":
                self._entry(at, token)
            elif awaits_element:
                self.found[*at, count] = token
                self._value((*at, count), token)
                count += 1
            awaits_element = token[0] == ","

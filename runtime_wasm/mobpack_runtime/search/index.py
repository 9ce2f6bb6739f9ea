"""Cutting documents into passages, and indexing them."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from mobpack_runtime.documents import Part, Place
from mobpack_runtime.limits import search as limits
from mobpack_runtime.search.terms import Terms
from mobpack_runtime.search.words import prepared

Natural = Annotated[int, Meta(ge=0, lt=1 << 32)]

_TITLE_WEIGHT = 2  # a word in a passage's title counts for this many in its text


class Passage(Struct, frozen=True, array_like=True, gc=False):
    document: Natural
    start: Natural  # in the document's text
    end: Natural
    place: Place


class Index:
    def __init__(self) -> None:
        self.passages: list[Passage] = []
        self.lengths: list[int] = []  # of the passages, in words
        self.terms = Terms()

    def add(self, document: int, name: str, parts: Sequence[Part]) -> Iterator[None]:
        """Yields after each passage, so that the caller can pause."""
        if not any(part.place.headings or part.place.sheet for part in parts):
            name += " " + _first_line(parts[0].text)
        start = 0
        for part in _joined_to_their_headings(parts):
            place = part.place
            title = prepared(" ".join([name, *place.headings, place.sheet or ""]))
            for text in _cut(part.text):
                body = prepared(text)
                self.terms.add(len(self.passages), f"{title} " * _TITLE_WEIGHT + body)
                self.lengths.append(1 + body.count(" ") + body.count("\n"))  # near enough
                self.passages.append(Passage(document, start, start + len(text), place))
                start += len(text)
                yield


def _first_line(text: str) -> str:
    """The title of a text that marks none, if its first line could be one."""
    line, _, rest = text[: 4 * limits.MAX_TITLE_CHARS].lstrip().partition("\n")
    return line if rest.strip() and len(line) <= limits.MAX_TITLE_CHARS else ""


def _joined_to_their_headings(parts: Sequence[Part]) -> Iterator[Part]:
    """A heading with nothing under it would outrank the sections that follow it."""
    headings: list[str] = []
    for number, part in enumerate(parts, start=1):
        if part.place.headings and "\n" not in part.text.strip() and number < len(parts):
            headings.append(part.text)
        else:
            yield Part("".join([*headings, part.text]), part.place)
            headings.clear()


def _cut(text: str) -> Iterator[str]:
    """At the end of a paragraph if there is one, or else of a line, a sentence or a word."""
    start = 0
    while (left := len(text) - start) > limits.PASSAGE_CHARS:
        end = start + min(limits.PASSAGE_CHARS, left * 2 // 3)  # so that the last is not a scrap
        for mark in "\n\n", "\n", ". ", "\u3002", " ":
            if (at := text.rfind(mark, (start + end) // 2, end)) >= 0:
                end = at + len(mark)
                break
        yield text[start:end]
        start = end
    yield text[start:]

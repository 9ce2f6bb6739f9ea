"""Cutting a document's text at its own headings. No text is left out."""

import re
import textwrap
from collections.abc import Iterator
from typing import TypedDict

MAX_SECTION_CHARS = 6_000
MAX_TITLE_CHARS = 80

MARKED = re.compile(r"#{1,6} +\S")  # as the headings of a Word file arrive
NUMBERED = re.compile(
    r"(?:(?P<word>§|article|artikel|artículo|chapter|clause|section) *)?"
    r"(?P<number>\d{1,3})[.:)]?(?: +(?:[-\u2013\u2014] +)?(?P<title>\S.*))?",
    re.IGNORECASE,
)
ENDS_WITH_PAGE = re.compile(r"[ .]\d{1,4}$")


class Section(TypedDict):
    number: int
    title: str
    text: str


def split(text: str) -> list[Section]:
    """Split a document into sections that are short enough to review."""
    lines = text.splitlines(keepends=True)
    sections: list[Section] = []
    for title, body in parts_of(lines, headings_in([line.strip() for line in lines])):
        pieces = list(shortened(body))
        for count, piece in enumerate(pieces, start=1):
            name = title or opening_of(piece)
            if title and len(pieces) > 1:
                name += f" ({count} of {len(pieces)})"
            sections.append({"number": len(sections) + 1, "title": name, "text": piece})
    return sections


def headings_in(lines: list[str]) -> set[int]:
    """Their positions, by the surest sign that the document has."""
    marked = {at for at, line in enumerate(lines) if MARKED.match(line)}
    if len(marked) > 1:
        return marked
    if len(numbered := set(numbered_headings(lines))) > 1:
        return marked | numbered
    return marked | {at for at, line in enumerate(lines) if is_title(line) and line.isupper()}


def numbered_headings(lines: list[str]) -> Iterator[int]:
    """Numbers must count up, since a line of a PDF may well start with "15 March"."""
    last = 0
    for at, line in enumerate(lines):
        found = NUMBERED.fullmatch(line)
        if not found or is_in_contents(lines, at):
            continue
        title = found["title"]
        number = int(found["number"])
        if not (is_title(title) if title else found["word"]):
            continue
        if last < number <= last + 2 or (number == 1 and last != 1):
            last = number
            yield at


def is_title(text: str) -> bool:
    is_phrase = 0 < len(text) <= MAX_TITLE_CHARS and not text.endswith((".", ",", ";"))
    return is_phrase and text[0].isalpha() and not text[0].islower()


def is_in_contents(lines: list[str], at: int) -> bool:
    around = lines[max(at - 2, 0) : at] + lines[at + 1 : at + 3]
    return is_entry(lines[at]) and any(map(is_entry, around))


def is_entry(line: str) -> bool:
    found = NUMBERED.match(line)
    return bool(found and ENDS_WITH_PAGE.search(line, found.end("number")))


def parts_of(lines: list[str], headings: set[int]) -> Iterator[tuple[str, str]]:
    """Each title and text. A heading with nothing under it goes with the next."""
    title = ""
    start = 0
    has_body = False
    for at, line in enumerate(lines):
        if at not in headings:
            has_body = has_body or bool(line.strip())
            continue
        if has_body:
            yield title, "".join(lines[start:at])
            start = at
            has_body = False
        title = line.strip().lstrip("# ")[:MAX_TITLE_CHARS]
    yield title, "".join(lines[start:])


def shortened(text: str) -> Iterator[str]:
    """Pieces that end at a paragraph, or failing that at a sentence, a line or a word."""
    start = 0
    while start < len(text):
        end = start + MAX_SECTION_CHARS
        if end < len(text):
            for mark in ("\n\n", ".\n", ". ", "。", "\n", " "):
                if (at := text.rfind(mark, start + MAX_SECTION_CHARS // 2, end)) >= 0:
                    end = at + len(mark)
                    break
        if piece := text[start:end].strip():
            yield piece
        start = end


def opening_of(text: str) -> str:
    first_line = text.partition("\n")[0]
    short = textwrap.shorten(first_line, MAX_TITLE_CHARS, placeholder="…")
    return first_line[:MAX_TITLE_CHARS] if short == "…" else short

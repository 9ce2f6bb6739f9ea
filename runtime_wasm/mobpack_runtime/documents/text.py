"""Plain text, CSV and Markdown, which are given as they were written."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from mobpack_runtime.documents import problems
from mobpack_runtime.documents.document import Outline, Part, Place
from mobpack_runtime.documents.media_types import UNKNOWN

# A heading, or a block in which nothing is one. Starting at a line feed makes the search quick.
_MARKDOWN = re.compile(
    r"""
    \n (?:
        (?<=\A\n\n) ---\n [\w-]+: (?s:.*?) \n---$
        | [ ]{0,3} (?P<fence> `{3,}+ (?!.*`) | ~{3,}+ ) (?s:.*?) (?: \n[ ]{0,3} (?P=fence) | \Z )
        | [ ]{0,3} (?P<marks> \#{1,6} ) [ \t] (?P<title> .* )
        | (?<=\n\n) (?P<underlined> \w.*+ ) \n (?P<line> ={2,}+ | -{2,}+ ) [ \t]*$
    )
    """,
    re.MULTILINE | re.VERBOSE,
)


def read_text(name: str, file: BinaryIO) -> str:
    """Raises InputError if the file is not text in any encoding."""
    return _decode(name, file.read()).replace("\r\n", "\n").replace("\r", "\n")


def _decode(name: str, data: bytes) -> str:
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):  # so that a page fetches no library for UTF-8
            return data.decode().removeprefix("\ufeff")

    import chardet

    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=True,
    )
    if found["encoding"] is None:
        raise problems.unsupported(name, UNKNOWN)
    try:
        return data.decode(found["encoding"]).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise problems.damaged(name, "text in a single encoding") from None


def markdown_parts(text: str) -> Iterator[Part]:
    """A part for each heading, and one for what precedes the first."""
    outline = Outline()
    place = Place()
    start = 0
    for found in _MARKDOWN.finditer("\n\n" + text):
        if found["marks"]:
            level = len(found["marks"])
            title = found["title"].strip()
            if title.rstrip("#").endswith(" "):  # closing marks, unlike the end of "C#"
                title = title.rstrip("#")
        elif found["underlined"]:
            level = 1 if found["line"].startswith("=") else 2
            title = found["underlined"]
        else:
            continue
        line_start = found.start() - 1  # in `text`
        if line_start > start:
            yield Part(text[start:line_start], place)
        start = line_start
        place = outline.enter(level, title.strip())
    yield Part(text[start:], place)

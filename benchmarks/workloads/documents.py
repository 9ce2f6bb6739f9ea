"""Documents of any length, in English prose from Python's own help."""

import random
import re
from collections.abc import Callable
from pydoc_data.topics import topics
from typing import NamedTuple

from tests.documents import samples

WORDS = re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values()))
WORDS_IN_A_LINE = 12
LINES_IN_A_PAGE = 40


class Kind(NamedTuple):
    suffix: str
    make: Callable[[int], bytes]  # from a number of pages
    reading: str  # the statement with which a bare library reads `path`


def lines(count):
    chance = random.Random(count)
    starts = [chance.randrange(len(WORDS) - WORDS_IN_A_LINE) for _ in range(count)]
    return [" ".join(WORDS[start : start + WORDS_IN_A_LINE]) for start in starts]


def grouped(pages, length):
    every = lines(pages * LINES_IN_A_PAGE)
    return [every[start : start + length] for start in range(0, len(every), length)]


def text(pages):
    return "\n".join(lines(pages * LINES_IN_A_PAGE)).encode()


def pdf(pages):
    next_line = ") Tj 0 -16 Td ("
    return samples.pdf(*map(next_line.join, grouped(pages, LINES_IN_A_PAGE)))


def word(pages):
    body = []
    for heading, *rest in grouped(pages, 10):
        body += [samples.paragraph(heading, "H1"), *map(samples.paragraph, rest)]
    return samples.docx(*body)


TEXT = Kind(".txt", text, "import hashlib; hashlib.sha256(open(path).read().encode())")
PDF = Kind(".pdf", pdf, "import pypdf; [p.extract_text() for p in pypdf.PdfReader(path).pages]")
WORD = Kind(".docx", word, "import mammoth; mammoth.extract_raw_text(open(path, 'rb'))")

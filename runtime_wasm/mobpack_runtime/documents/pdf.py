"""PDF, page by page."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError, LimitReachedError

from mobpack_runtime.documents import problems
from mobpack_runtime.documents.document import Part, Place, spaced

# It logs each flaw that it gets past, which Python would otherwise print.
logging.getLogger("pypdf").addHandler(logging.NullHandler())

_ONLY_A_PICTURE = "[This page is a picture with no text. It may be a scan.]"
_SHAPED_LETTERS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")  # ligatures and Arabic forms
_NOT_CHARACTERS = re.compile("[\0\ud800-\udfff]")  # from a font's faulty map


def pdf_parts(name: str, file: BinaryIO) -> Iterator[Part]:
    """A part for each page that is not blank. Raises InputError."""
    with problems.parsing(name, "a PDF file"):
        try:
            yield from spaced(_pages(name, PdfReader(file)))
        except (FileNotDecryptedError, DependencyError):  # a page has no AES
            raise problems.encrypted(name) from None
        except LimitReachedError:
            raise problems.bomb(name, "a part of it expands too far") from None


def _pages(name: str, reader: PdfReader) -> Iterator[Part]:
    has_text = False
    has_scans = False
    for number, page in enumerate(reader.pages, start=1):
        text = _plain("\n".join([page.extract_text().rstrip(), *_filled_in(page)]))
        if text.strip():
            has_text = True
        elif page.images:
            has_scans = True
            text = _ONLY_A_PICTURE
        yield Part(text, Place(page=number))
    if has_scans and not has_text:
        raise problems.scanned(name)


def _filled_in(page: PageObject) -> Iterator[str]:
    """A form's answers, which are no part of the page's own text."""
    seen = set()
    for annotation in page.annotations or ():
        widget = annotation.get_object()
        if not isinstance(widget, dict) or widget.get("/Subtype") != "/Widget":
            continue
        field = widget["/Parent"] if "/T" not in widget and "/Parent" in widget else widget
        if "/T" not in field or "/V" not in field or id(field) in seen:
            continue
        seen.add(id(field))
        values = field["/V"] if isinstance(field["/V"], list) else [field["/V"]]
        answer = ", ".join(value for value in values if isinstance(value, str))
        if field.get("/FT") == "/Btn":
            answer = answer.removeprefix("/")
        if answer:
            yield f"{field['/T']}: {answer}"


def _plain(text: str) -> str:
    text = _SHAPED_LETTERS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return _NOT_CHARACTERS.sub("\ufffd", text).replace("\r\n", "\n").replace("\r", "\n")

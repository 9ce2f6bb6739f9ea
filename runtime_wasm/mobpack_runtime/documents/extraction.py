"""Choosing a file's reader, and holding it to the limit."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import BinaryIO

from mobpack_runtime.documents import media_types, problems
from mobpack_runtime.documents.document import Document, Part
from mobpack_runtime.documents.text import markdown_parts, read_text
from mobpack_runtime.limits.documents import HEAD_BYTES, MAX_HTML_BYTES

_MAX_BYTES_PER_CHAR = 4


def extract(name: str, file: BinaryIO, *, max_chars: int) -> Document:
    """The text of a seekable file, which is never empty.

    Raises InputError with the fact `file` and one of the codes in `problems.py`.
    """
    return Document(tuple(read_parts(name, file, max_chars=max_chars)))


def text_as_written(name: str, data: bytes, *, max_chars: int) -> str:
    """For what may be a template: only binary documents are extracted, so HTML keeps its markup."""
    if not data or media_types.is_text(media_types.media_type_of(name, data[:HEAD_BYTES])):
        return read_text(name, BytesIO(data))
    return extract(name, BytesIO(data), max_chars=max_chars).text


def read_parts(name: str, file: BinaryIO, *, max_chars: int) -> Iterator[Part]:
    """As `extract`, for a caller that pauses between pages. The error may come after some parts."""
    chars = 0
    has_text = False
    for part in _read(name, file, max_chars):
        chars += len(part.text)
        if chars > max_chars:
            raise problems.too_long(name, max_chars)
        has_text = has_text or bool(part.text.strip())
        yield part
    if not has_text:
        raise problems.no_text(name)


def _read(name: str, file: BinaryIO, max_chars: int) -> Iterable[Part]:
    size = file.seek(0, 2)
    if size == 0:
        raise problems.no_text(name)
    file.seek(0)
    media_type = media_types.media_type_of(name, file.read(HEAD_BYTES))
    file.seek(0)
    match media_type:
        case media_types.PDF:
            from mobpack_runtime.documents.pdf import pdf_parts

            return pdf_parts(name, file)
        case media_types.WORD | media_types.EXCEL | media_types.ZIP | media_types.OLD_OFFICE:
            from mobpack_runtime.documents.office import office_parts

            return office_parts(name, file, media_type, max_chars)
        case media_types.HTML:
            from mobpack_runtime.documents.markup import html_parts

            if size > MAX_HTML_BYTES:
                raise problems.too_long(name, MAX_HTML_BYTES, "bytes of HTML")
            with problems.parsing(name, "HTML"):
                return html_parts(read_text(name, file))
    if not media_types.is_text(media_type):
        raise problems.unsupported(name, media_type)
    if size > (max_chars + 1) * _MAX_BYTES_PER_CHAR:  # one more, for a byte order mark
        raise problems.too_long(name, max_chars)
    text = read_text(name, file)
    return markdown_parts(text) if media_type == media_types.MARKDOWN else [Part(text)]

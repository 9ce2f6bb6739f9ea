"""What Word and Excel files share: a zip of XML, which is checked before a library opens it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, BinaryIO
from xml.parsers import expat
from zipfile import ZipFile

from mobpack_runtime.documents import media_types, problems
from mobpack_runtime.documents.document import Part
from mobpack_runtime.limits import documents as limits

_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_CHUNK_BYTES = 1 << 20


class _ReachedRoot(Exception):
    """No document type can be declared past this point."""


def office_parts(name: str, file: BinaryIO, media_type: str, max_chars: int) -> Iterator[Part]:
    """The content decides between Word and Excel. Raises InputError."""
    if media_type == media_types.OLD_OFFICE:
        raise problems.encrypted(name) if _is_encrypted(file) else problems.old_format(name)
    kind = "a Word or Excel file"
    with problems.parsing(name, kind), ZipFile(file) as archive:
        folders = {path.partition("/")[0] for path in archive.namelist()}
        if "[Content_Types].xml" not in folders or not folders & {"word", "xl"}:
            if media_type == media_types.ZIP:
                raise problems.unsupported(name, media_type)
            raise problems.damaged(name, kind)
        if "word" in folders:
            from mobpack_runtime.documents.word import word_parts

            _check(name, archive, limits.MAX_WORD_XML_BYTES)
            yield from word_parts(name, file)
        else:
            from mobpack_runtime.documents.excel import excel_parts

            _check(name, archive, limits.MAX_EXCEL_XML_BYTES)
            yield from excel_parts(name, file, max_chars)


def _is_encrypted(file: BinaryIO) -> bool:
    # A name in the container's directory never spans two sectors, so it never spans two chunks.
    return any(_ENCRYPTED_STREAM in chunk for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""))


def _check(name: str, archive: ZipFile, max_bytes: int) -> None:
    """The stated sizes can be trusted, because `zipfile` reads no further than they say."""
    entries = archive.infolist()
    if len(entries) > limits.MAX_OFFICE_PARTS:
        raise problems.bomb(name, f"it holds more than {limits.MAX_OFFICE_PARTS:,} files")
    expanded = 0
    stored = 0
    for entry in entries:
        if entry.flag_bits & 1:
            raise problems.encrypted(name)
        with archive.open(entry) as content:
            is_xml = _is_xml(name, content)
        if is_xml or entry.filename.endswith((".xml", ".rels")):
            expanded += entry.file_size
            stored += entry.compress_size
    if expanded > max(limits.SMALL_XML_BYTES, stored * limits.MAX_EXPANSION):
        raise problems.bomb(name, f"it expands to over {limits.MAX_EXPANSION} times its size")
    if expanded > max_bytes:
        raise problems.too_long(name, max_bytes, "bytes of XML inside")


def _is_xml(name: str, content: IO[bytes]) -> bool:
    """Any part may be named as the document, whatever its suffix. Raises InputError."""

    def refuse(*_: object) -> None:
        raise problems.bomb(name, "its XML declares entities, which Office never does")

    def stop(*_: object) -> None:
        raise _ReachedRoot

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    parser.StartElementHandler = stop
    try:
        with suppress(_ReachedRoot):
            parser.Parse(content.read(limits.SMALL_XML_BYTES))
            if content.read(1):
                raise problems.bomb(name, "its XML is padded")
    except expat.ExpatError:
        return False
    return True

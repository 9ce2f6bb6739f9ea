"""A file's kind. The table is our own, because `mimetypes` differs from machine to machine."""

import codecs

TEXT = "text/plain"
MARKDOWN = "text/markdown"
HTML = "text/html"
PDF = "application/pdf"
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
OLD_OFFICE = "application/x-ole-storage"  # also the wrapping of an encrypted .docx or .xlsx
ZIP = "application/zip"
UNKNOWN = "application/octet-stream"

_BY_SUFFIX = {
    suffix: media_type
    for media_type, suffixes in {
        TEXT: "txt text log",
        MARKDOWN: "md markdown mdx",
        HTML: "html htm xhtml",
        PDF: "pdf",
        WORD: "docx docm dotx",
        EXCEL: "xlsx xlsm xltx",
        ZIP: "zip",
        "text/csv": "csv",
        "text/tab-separated-values": "tsv",
        "application/json": "json",
        "application/xml": "xml",
        "application/gzip": "gz",
        "application/vnd.oasis.opendocument.text": "odt",
        "application/vnd.oasis.opendocument.spreadsheet": "ods",
        "application/vnd.openxmlformats-officedocument.presentationml.presentation": "pptx",
        "image/png": "png",
        "image/jpeg": "jpg jpeg",
        "image/gif": "gif",
        "image/webp": "webp",
        "image/svg+xml": "svg",
        "audio/mpeg": "mp3",
        "audio/wav": "wav",
        "video/mp4": "mp4",
    }.items()
    for suffix in suffixes.split()
}
_BY_START = {
    b"%PDF-": PDF,
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"II*\0": "image/tiff",
    b"MM\0*": "image/tiff",
    b"\x1f\x8b": "application/gzip",
    b"{\\rtf": "application/rtf",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": OLD_OFFICE,
}
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def media_type_of(name: str, head: bytes) -> str:
    """`head` is the file's first kilobyte or so. A signature in it outweighs the name."""
    for start, media_type in _BY_START.items():
        if head.startswith(start):
            return media_type
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    _, dot, suffix = name.lower().rpartition(".")
    if dot and suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if head.startswith(b"PK\x03\x04"):
        return ZIP
    if b"\0" in head and not head.startswith(_WIDE_MARKS):
        return UNKNOWN
    opening = head.removeprefix(codecs.BOM_UTF8).lstrip().lower()
    return HTML if opening.startswith((b"<!doctype html", b"<html")) else TEXT


def is_text(media_type: str) -> bool:
    """Whether a file of this type is characters in some encoding."""
    return media_type.startswith("text/") or media_type.endswith(("/json", "/xml", "+xml"))

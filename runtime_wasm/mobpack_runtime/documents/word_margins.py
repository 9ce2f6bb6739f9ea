"""Word's headers and footers, which may be all that says "Draft" or names the sender."""

import re
from collections.abc import Iterator
from typing import BinaryIO
from xml.etree import ElementTree
from zipfile import ZipFile

from mobpack_runtime.documents.document import Part

_GAPS = ("tab", "ptab", "br", "cr")


def margin_parts(file: BinaryIO) -> Iterator[Part]:
    """Each line once, however many sections repeat it."""
    with ZipFile(file) as archive:
        for kind in "header", "footer":
            names = [n for n in archive.namelist() if re.fullmatch(rf"word/{kind}\d*\.xml", n)]
            lines = [line for name in sorted({*names}) for line in _lines(archive.read(name))]
            if text := "\n".join(dict.fromkeys(filter(None, lines))):
                yield Part(f"Page {kind}:\n{text}\n\n")


def _lines(xml: bytes) -> list[str]:
    """A text box has lines of its own. Deleted text is not in a `t`, so changes are accepted."""
    pieces = []
    for element in ElementTree.fromstring(xml).iter():
        tag = element.tag.rpartition("}")[2]
        if tag == "t":
            pieces.append(element.text or "")
        elif tag == "p":
            pieces.append("\n")
        elif tag in _GAPS:
            pieces.append(" ")
        elif tag == "noBreakHyphen":
            pieces.append("-")
        elif tag == "textpath":  # a watermark
            pieces.append(f"\n{element.get('string', '')}\n")
    return [" ".join(line.split()) for line in "".join(pieces).split("\n")]

"""The pack in a page that `web build` wrote as one file: Base64, in an element of its own."""

import binascii
import mmap
import os
import tempfile
from pathlib import Path
from typing import BinaryIO

from mobpack_signing.errors import InputError, RefusedError

PACK_ELEMENT = b'<script type="application/vnd.mobpack"'

_PIECE_CHARS = 4 << 20  # whole groups of four


def is_page(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".html", ".htm") and not Path(path).is_dir()


def holds_pack(page: Path) -> bool:
    with page.open("rb") as file:
        return any(line.startswith(PACK_ELEMENT) for line in file)


def pack_in(page: Path) -> BinaryIO:
    """A nameless file of its bytes, which nothing has checked. Raises InputError, RefusedError."""
    no_pack = InputError(
        f"{page} holds no pack. Give a pack, or a page that was built as one file.",
        code="not_found",
    )
    if not page.stat().st_size:
        raise no_pack
    with page.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        if (element := text.find(PACK_ELEMENT)) < 0:
            raise no_pack
        if text.find(PACK_ELEMENT, element + 1) >= 0:
            raise _altered(page, "it holds more than one pack")
        start = text.find(b">", element) + 1
        end = text.find(b"</script>", start)
        if not 0 < start <= end:
            raise _altered(page, "it is cut short")
        pack = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            for offset in range(start, end, _PIECE_CHARS):
                piece = text[offset : min(offset + _PIECE_CHARS, end)]
                pack.write(binascii.a2b_base64(piece, strict_mode=True))
        except binascii.Error:
            pack.close()
            raise _altered(page, "its pack is not Base64") from None
    return pack


def _altered(page: Path, problem: str) -> RefusedError:
    return RefusedError(f"{page}: {problem}. Get the file again.", code="altered")

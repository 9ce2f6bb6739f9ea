"""A site as one HTML file, which runs from disk with no server.

Each file is Base64 in an element of the head. `page/unpack.js` makes blobs of them, which imports
and `browser/js/site.js` find under their usual names.
"""

import base64
import gzip
import html
import json
import mimetypes
import posixpath
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

from mobpack.packs.in_page import PACK_ELEMENT, holds_pack
from mobpack.platform.atomic import atomic_file
from mobpack.platform.zstd import zstd
from mobpack.web.cache import Files, cached, content_key
from mobpack.web.folder import PublicFile
from mobpack.web.pack_files import PackFiles
from mobpack.web.page import CHARSET
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.web import MAX_ONE_FILE_BYTES

_ROOT = "mobpack-root:/"  # in scripts, until the page knows its address
_SCRIPT = "text/javascript"
_TYPES = {".js": _SCRIPT, ".css": "text/css"}
_RELATIVE_IMPORT = re.compile(
    r"""(\b(?:from|import|import\.meta\.resolve)\s*\(?\s*)(["'])(\.\.?/[^"'\n]+)\2"""
)
_SCRIPT_SOURCE = re.compile(r"<script\b[^>]*\ssrc\s*=", re.IGNORECASE)
_BODY = re.compile(r"<body(\s[^>]*)?>", re.IGNORECASE)
_ZSTD_LEVEL = 19


def check_file(output: Path) -> None:
    """Raises InputError if `output` is anything but a new file or an earlier page."""
    if output.is_file() and output.stat().st_size and not holds_pack(output):
        raise InputError(f"{output} is not a page that mobpack built; choose another name")


def check_size(size: int) -> None:
    """Raises InputError."""
    if size > MAX_ONE_FILE_BYTES:
        raise InputError(
            f"one file can hold {MAX_ONE_FILE_BYTES >> 20} MiB, since a browser reads all of it at "
            f"each start, and this would hold {size >> 20:,} MiB. Build a site in a folder",
            code="too_large",
        )


def standing_alone(page: str, static: Files, licenses: bytes) -> str:
    """`page` with its notices, and the template's files in place of links. Raises InputError."""
    if _SCRIPT_SOURCE.search(page):
        raise InputError(
            "a page that is one file cannot have <script src>. In the template's index.html, "
            'write <script type="module">import "./{{ static }}NAME.js"</script>'
        )
    if (body := _BODY.search(page)) is None:
        raise InputError("the template's index.html needs a <body>, where the page's notices go")
    for path in sorted(static, key=len, reverse=True):  # one name may begin another
        if not path.endswith(".js"):
            page = page.replace(path, _data_url(path, static[path]))
    notices = _page_file("one-file.html").replace("{{ licenses }}", _data_url("a.txt", licenses))
    return _BODY.sub(lambda _: f"{body[0]}\n{notices}", page, count=1)


def write_page(
    output: Path, files: Files, pack: PackFiles, inflated: Collection[str]
) -> PublicFile:
    """`files` are a site's, and the page must inflate those of `inflated`. Raises InputError."""
    check_size(pack.file.stat().st_size + sum(map(len, files.values())))
    paths = sorted(files.keys() - {"index.html"})
    with ThreadPoolExecutor() as pool:
        stored = list(pool.map(lambda path: _stored(path, files, inflated), paths))
    start, _, rest = files["index.html"].partition(CHARSET.encode())
    with atomic_file(output) as out:
        out.write(start + CHARSET.encode() + b"\n")
        out.write(_element(PACK_ELEMENT, pack.path, "", pack.file.read_bytes()))
        for path, (media_type, data) in zip(paths, stored, strict=True):
            out.write(_element(b'<script type="text/plain"', path, media_type, data))
        # Ahead of the policy, which could not name an import map that differs at each visit.
        out.write(f'<script data-root="{_ROOT}">{_page_file("unpack.js")}</script>'.encode())
        out.write(rest)
        size = out.tell()
    return PublicFile(output.name, size=size, gzip=size, brotli=size)


def _stored(path: str, files: Files, inflated: Collection[str]) -> tuple[str, bytes]:
    data = files[path]
    if path in inflated:
        key = content_key(data) + ".gz"
        return "application/gzip", cached("compressed", key, lambda: gzip.compress(data, mtime=0))
    if path.endswith(".bin"):  # an import cannot wait for the browser, so Python inflates these
        key = content_key(data) + f".{_ZSTD_LEVEL}.zst"
        return "", cached("compressed", key, lambda: zstd.compress(data, _ZSTD_LEVEL))
    if path.endswith(".js"):
        data = _with_whole_addresses(path, data.decode(errors="replace"), files).encode()
    return _TYPES.get(posixpath.splitext(path)[1], ""), data


def _with_whole_addresses(path: str, script: str, files: Files) -> str:
    """Nothing can be found relative to a blob."""

    def whole(found: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), found[3]))
        return found[1] + json.dumps(_ROOT + target) if target in files else found[0]

    script = _RELATIVE_IMPORT.sub(whole, script)
    return script.replace("import.meta.url", json.dumps(_ROOT + path))


def _element(opening: bytes, path: str, media_type: str, data: bytes) -> bytes:
    facts = f' data-path="{html.escape(path)}" data-type="{media_type}">'
    return opening + facts.encode() + base64.b64encode(data) + b"</script>\n"


def _data_url(path: str, data: bytes) -> str:
    # Only Python's own table, so that the page does not depend on the machine that built it.
    media_type = mimetypes.MimeTypes().guess_type(path)[0] or "application/octet-stream"
    return f"data:{media_type};charset=utf-8;base64,{base64.b64encode(data).decode()}"


def _page_file(name: str) -> str:
    return (resources.files("mobpack_templates") / "page" / name).read_text(encoding="utf-8")

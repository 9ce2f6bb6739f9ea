"""What lets a site start with no network and be installed: a service worker and a manifest."""

import base64
import hashlib
import html
from collections.abc import Collection, Iterator
from importlib import resources

import msgspec

from mobpack.web.cache import Files, content_key
from mobpack.web.folder import hashed
from mobpack.web.pack_files import PackFiles
from mobpack_runtime.limits.web import KEEP_WHOLE_PACK_BYTES
from mobpack_runtime.team import Team

SERVICE_WORKER = "mobpack-offline.js"  # at the root, since it can serve only what lies below it
MANIFEST = "mobpack.webmanifest"

_PAGE = "index.html"
# The letter keeps clear of the corners, which a launcher may cut off.
_ICON = """\
<svg xmlns="http://www.w3.org/2000/svg" width="512" height="512" viewBox="0 0 512 512">
<rect width="512" height="512" fill="hsl({hue}, 55%, 36%)"/>
<text x="256" y="352" text-anchor="middle" font-family="system-ui, sans-serif" font-size="272" \
font-weight="600" fill="#fff">{letter}</text>
</svg>
"""


def offline_files(team: Team, site: Files, pack: PackFiles, unused: Collection[str]) -> Files:
    """The files to add to `site`, and its page with the lines that lead to them.

    A browser keeps a copy of all of `site` but `unused`.
    """
    added = _app_files(team)
    kept = {path: data for path, data in (site | added).items() if path not in {*unused, _PAGE}}
    digests = {}
    size = 0
    for path, data in [*kept.items(), *_kept_of(pack)]:
        digests[path] = base64.b64encode(hashlib.sha256(data).digest()).decode()
        size += len(data)
    name = content_key(site[_PAGE], msgspec.json.encode(digests, order="sorted"))
    edition = msgspec.json.encode({"name": name, "files": digests, "bytes": size}, order="sorted")
    script = resources.files("mobpack_runtime") / "browser" / "offline" / "service-worker.js"
    added[SERVICE_WORKER] = script.read_bytes().replace(b'"EDITION"', edition, 1)
    added[_PAGE] = _with_links(site[_PAGE], name)
    return added


def _kept_of(pack: PackFiles) -> Iterator[tuple[str, bytes]]:
    """A visit does not download all of a large pack, but only what opens it."""
    is_whole = not pack.is_in_pieces or pack.file.stat().st_size <= KEEP_WHOLE_PACK_BYTES
    return (file for file in pack.contents() if is_whole or file[0] in pack.first_paths)


def _app_files(team: Team) -> Files:
    hue = int(content_key(team.name), 16) % 360
    icon = _ICON.format(hue=hue, letter=html.escape(team.name[:1].upper()))
    _, files = hashed("icon", {"icon.svg": icon.encode()})
    (source,) = files
    manifest = {
        "name": team.name,
        "description": team.description,
        "start_url": _PAGE,
        "display": "standalone",
        "icons": [
            {"src": source, "sizes": "any", "type": "image/svg+xml", "purpose": "any maskable"}
        ],
    }
    return files | {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"}


def _with_links(page: bytes, edition: str) -> bytes:
    """At the end of the head, since the first manifest counts, and a template may have its own."""
    links = (
        f'<link rel="manifest" href="{MANIFEST}" crossorigin="use-credentials">\n'
        f'<meta name="mobpack-offline" content="{SERVICE_WORKER}" data-edition="{edition}">\n'
    )
    end = page.lower().find(b"</head>")
    place = end if end >= 0 else len(page)
    return page[:place] + links.encode() + page[place:]

"""A site's `index.html`, and the Content-Security-Policy in it."""

import base64
import hashlib
import html
import re
from collections.abc import Mapping, Sequence
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlsplit

import jinja2

from mobpack_runtime.errors import InputError

CHARSET = '<meta charset="utf-8">'
LOOPBACK = ("http://localhost:*", "http://127.0.0.1:*")

_ORIGIN = re.compile(r"https?://(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*(:(\d+|\*))?")
_HEAD = re.compile(r"<head(\s[^>]*)?>", re.IGNORECASE)


def origin_of(url: str) -> str:
    """An endpoint as a policy names it. Raises InputError."""
    try:
        parts = urlsplit(url.strip())
        origin = f"{parts.scheme}://{parts.netloc.encode('idna').decode()}".lower()
    except ValueError:
        origin = ""
    if not _ORIGIN.fullmatch(origin):
        raise InputError(
            "an endpoint is a URL like https://llm.example.com, with a host name or IPv4 "
            "address and no user or password",
            case="bad_endpoint",
        )
    return origin


def render_page(template: Path | None, context: Mapping[str, object]) -> str:
    """`template/index.html` may extend `mobpack/index.html`. Raises InputError."""
    ours = jinja2.PackageLoader("mobpack_templates", "page")
    theirs = jinja2.FileSystemLoader(template, encoding="utf-8-sig") if template else ours
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PrefixLoader({"mobpack": ours}), theirs]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    where = (template or Path()) / "index.html"
    try:
        page = environment.get_template("index.html").render(context)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.message}") from None
    except jinja2.TemplateNotFound as error:
        raise InputError(f"{template} has no {error.name}") from None
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        raise InputError(f"{where}: {error}") from None
    if _HEAD.search(page) is None:
        raise InputError(f"{where} needs a <head>, where the page's policy goes")
    return page


def with_policy(
    page: str, endpoints: Sequence[str], *, one_file: bool = False, sealed: bool = False
) -> bytes:
    """Added here, so that no template can leave it out."""
    policy = html.escape(_policy(page, endpoints, one_file, sealed), quote=False)
    first = f'\n{CHARSET}\n<meta http-equiv="Content-Security-Policy" content="{policy}">'
    return _HEAD.sub(lambda head: head[0] + first, page, count=1).encode()


def _policy(page: str, endpoints: Sequence[str], one_file: bool, sealed: bool) -> str:
    inline = _InlineHashes()
    inline.feed(page)
    # To a page on disk, 'self' would be every file of the machine.
    own = ["blob:"] if one_file else ["'self'"]
    passive = ["blob:", "data:"] if one_file else own
    scripts = [*own, "blob:"] if sealed else own  # its workers start without the network
    rules = {
        "default-src": passive,
        "script-src": [*scripts, "'wasm-unsafe-eval'", *inline.hashes["script"]],
        "style-src": [*passive, *inline.hashes["style"]],
        "img-src": dict.fromkeys([*own, "data:", "blob:"]),
        "worker-src": dict.fromkeys([*own, "blob:"]),
        "connect-src": dict.fromkeys([*own, "blob:", *endpoints]),
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'none'"],
    }
    return "; ".join(" ".join([name, *sources]) for name, sources in rules.items())


class _InlineHashes(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.hashes: dict[str, list[str]] = {"script": [], "style": []}
        self._text = ""

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._text = ""

    def handle_data(self, data: str) -> None:
        self._text += data

    def handle_endtag(self, tag: str) -> None:
        if tag in self.hashes and self._text:
            digest = base64.b64encode(hashlib.sha256(self._text.encode()).digest()).decode()
            self.hashes[tag].append(f"'sha256-{digest}'")

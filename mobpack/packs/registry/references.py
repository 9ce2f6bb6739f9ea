"""The spelling of remote references, and which URLs may be contacted."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from msgspec import Struct

from mobpack_runtime.ports import NetworkError
from mobpack_signing.errors import InputError

_PIN = re.compile(r"(@sha256:|#(?:sha256[=:])?)([0-9a-fA-F]{64})\Z")
_OCI = re.compile(
    r"oci://(?P<registry>(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?)"
    r"/(?P<repository>[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?",
    re.ASCII,
)


class Url(Struct, frozen=True):
    url: str
    pin: str | None

    def __str__(self) -> str:
        return self.url.partition("?")[0]  # a query often holds a token


class OciName(Struct, frozen=True):
    registry: str
    repository: str
    version: str  # a tag, or a manifest's `sha256:…`
    pin: str | None

    def __str__(self) -> str:
        mark = "@" if ":" in self.version else ":"
        return f"oci://{self.registry}/{self.repository}{mark}{self.version}"


def parse_reference(text: str) -> Url | OciName:
    """Raises InputError. A pin that is misspelt is an error, never a reference with no pin."""
    pinned = _PIN.search(text)
    pin = pinned[2].lower() if pinned else None
    rest = text[: pinned.start()] if pinned else text
    if "#" in rest or "@sha256" in rest:
        raise InputError("a pin is `@sha256:` and 64 hex digits, at the end of the reference.")
    if re.match(r"[^/]*//[^/]*@", rest):
        raise InputError("a reference cannot hold a password. For a registry, use `docker login`.")
    if name := _OCI.fullmatch(rest):
        by_manifest = pinned and pinned[1].startswith("@")
        version = name["tag"] or (f"sha256:{pin}" if by_manifest else "latest")
        return OciName(name["registry"], name["repository"], version, pin)
    url = Url(rest, pin)
    if rest.startswith("oci://"):
        raise InputError(f"{url} is not like oci://registry/repository:tag, in lower case.")
    if not is_allowed(rest, rest):
        raise InputError(
            f"cannot fetch {url}. Use https:// or oci://; http:// works only for this machine."
        )
    return url


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_allowed(url: str, first_url: str) -> bool:
    """Whether a fetch that began at `first_url` may go on to `url`."""
    if url.lower().startswith("https://"):
        return True
    return url.lower().startswith("http://") and is_loopback(url) and is_loopback(first_url)


def check_next_url(url: str, first_url: str) -> None:
    """Raises NetworkError."""
    if not is_allowed(url, first_url):
        raise NetworkError(
            f"the server led on to {Url(url, None)}, which is not https.", code="blocked"
        )

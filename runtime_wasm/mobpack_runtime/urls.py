"""Addresses that users give."""

from urllib.parse import urlsplit


def is_http_url(url: str) -> bool:
    """Whether it is http or https, with a host and a port that can be connected to."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

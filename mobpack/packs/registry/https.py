"""Downloading from a URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from string import punctuation
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPRedirectHandler, Request

from mobpack.packs.registry.patching import Part, range_header, whole_size
from mobpack.packs.registry.references import Url, check_next_url
from mobpack.platform.proxies import url_opener
from mobpack_runtime.limits.packs import NETWORK_SECONDS
from mobpack_runtime.ports import NetworkError
from mobpack_signing.errors import InputError

CHUNK_BYTES = 1 << 20


def download(reference: Url) -> Iterator[bytes]:
    """Raises InputError if the server will not give it, and NetworkError."""
    with _response(reference, {}) as response:
        while chunk := response.read(CHUNK_BYTES):
            yield chunk
        if response.length:
            raise NetworkError(f"the download of {reference} broke off. Try again.")


def download_range(reference: Url, span: range) -> Part:
    """Raises as `download` does."""
    with _response(reference, range_header(span)) as response:
        size = whole_size(response.status, response.headers.get("Content-Range"), span)
        return Part(response.read(len(span)), size)


@contextmanager
def _response(reference: Url, headers: dict[str, str]) -> Iterator[HTTPResponse]:
    class SafeRedirects(HTTPRedirectHandler):
        def redirect_request(self, *args: Any, **kwargs: Any) -> Request | None:
            check_next_url(args[-1], reference.url)
            return super().redirect_request(*args, **kwargs)

    try:
        url = quote(reference.url, safe=punctuation)
        request = Request(url, headers={"User-Agent": "mobpack"} | headers)
        with url_opener(SafeRedirects).open(request, timeout=NETWORK_SECONDS) as response:
            yield response
    except HTTPError as error:
        error.close()
        kind = InputError if 400 <= error.code < 500 else NetworkError
        raise kind(f"{reference} answered {error.code} {error.reason}.") from None
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise NetworkError(f"cannot download {reference}: {reason}") from None

"""Reads what a confined program asks of the proxy. Functions raise ValueError for bad HTTP."""

import re
from collections.abc import Iterator
from http.client import HTTPException, parse_headers
from io import BufferedReader, BytesIO
from typing import NamedTuple

from mobpack_runtime.limits.confinement import MAX_REQUEST_HEAD_BYTES

CHUNK_BYTES = 64 << 10

_AUTHORITY = r"(?P<host>[A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::(?P<port>[0-9]{1,5}))?"
_VERSION = r"HTTP/1\.[01]\r?\n"
_TUNNEL = re.compile(rf"(?P<method>CONNECT) {_AUTHORITY}(?P<path>) {_VERSION}")
_PLAIN = re.compile(
    rf"(?P<method>(?!CONNECT )[A-Z-]+) http://{_AUTHORITY}(?P<path>(?:[/?][!-~]*)?) {_VERSION}"
)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: [^\r\n\0]*", re.ASCII)
# The proxy writes its own, so that the next server finds the same host and the same end.
_REPLACED = ("host", "connection", "keep-alive", "content-length", "transfer-encoding")


class Request(NamedTuple):
    method: str
    host: str  # in lower case; an IPv6 address has its brackets
    port: int
    path: str
    headers: list[str]
    length: int | None  # of the body; None if it comes in chunks

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"

    @property
    def authority(self) -> str:
        return self.host if self.port == 80 and not self.is_tunnel else f"{self.host}:{self.port}"

    def head(self, target: str, *more: str) -> bytes:
        lines = [f"{self.method} {target} HTTP/1.1", f"Host: {self.authority}", *more]
        if not self.is_tunnel:
            lines += [*self.headers, "Connection: close"]
            if self.length is None:
                lines.append("Transfer-Encoding: chunked")
            elif self.length or self.method not in ("GET", "HEAD"):
                lines.append(f"Content-Length: {self.length}")
        return "\r\n".join([*lines, "", ""]).encode("latin-1")


def read_head(source: BufferedReader) -> tuple[str, bytes]:
    """The first line of a request or a reply, and its headers."""
    first = source.readline(MAX_REQUEST_HEAD_BYTES)
    headers = bytearray()
    while (line := source.readline(MAX_REQUEST_HEAD_BYTES)).strip():
        headers += line
        if len(first) + len(headers) > MAX_REQUEST_HEAD_BYTES:
            raise ValueError("the headers are too long")
    return first.decode("latin-1"), bytes(headers)


def read_request(source: BufferedReader) -> Request:
    first, rest = read_head(source)
    found = _TUNNEL.fullmatch(first) or _PLAIN.fullmatch(first)
    if found is None or not 0 < (port := int(found["port"] or 80)) < 1 << 16:
        raise ValueError("this is no request for a proxy")
    try:
        headers = parse_headers(BytesIO(rest))
    except HTTPException:
        raise ValueError("there are too many headers") from None
    kept = [
        f"{name}: {value}"
        for name, value in headers.items()
        if name.lower() not in _REPLACED and not name.lower().startswith("proxy-")
    ]
    length = headers.get("content-length", "0").strip()
    if not (length.isdecimal() and all(map(_HEADER.fullmatch, kept))):
        raise ValueError("a header is malformed")
    return Request(
        method=found["method"],
        host=found["host"].lower(),
        port=port,
        path="/" + found["path"].removeprefix("/"),
        headers=kept,
        length=None if "transfer-encoding" in headers else int(length),
    )


def body_of(request: Request, source: BufferedReader) -> Iterator[bytes]:
    """No more than that: a second request would reach the operator's proxy unchecked."""
    if request.length is not None:
        yield from _exactly(request.length, source)
        return
    while size := int(source.readline(CHUNK_BYTES).partition(b";")[0], 16):
        for piece in _exactly(size, source):
            yield b"%x\r\n%b\r\n" % (len(piece), piece)
        source.readline(2)
    yield b"0\r\n\r\n"


def _exactly(size: int, source: BufferedReader) -> Iterator[bytes]:
    while size > 0:
        if not (piece := source.read1(min(size, CHUNK_BYTES))):
            raise ValueError("the body was cut short")
        size -= len(piece)
        yield piece

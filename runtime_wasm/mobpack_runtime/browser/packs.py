"""What reading a pack needs of a browser: its bytes, zstd and Ed25519."""

import asyncio

import _zstd as zstd  # type: ignore[import-not-found]  # all that this needs of `compression.zstd`
import js
from pyodide.ffi import JsException, to_js

from mobpack_runtime.browser.ffi import Js, options
from mobpack_runtime.browser.http import FetchHttp
from mobpack_runtime.browser.kept_packs import PiecedSource
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.web import PACK_SILENCE_SECONDS
from mobpack_runtime.pack import ByteSource
from mobpack_runtime.ports import NetworkError


class BlobSource:
    def __init__(self, blob: Js) -> None:
        self._blob = blob
        self.size: int = blob.size

    async def read(self, offset: int, length: int) -> bytes:
        try:
            buffer = await self._blob.slice(offset, offset + length).arrayBuffer()
        except JsException as error:
            raise InputError(f"cannot read the pack: {error.message}") from None
        return bytes(buffer.to_bytes())


class WebPlatform:
    def __init__(self, http: FetchHttp) -> None:
        self._http = http

    def decompress(self, frame: bytes, size: int) -> bytes:
        decompressor = zstd.ZstdDecompressor()
        try:
            data: bytes = decompressor.decompress(frame, size + 1)
        except zstd.ZstdError as error:
            raise ValueError(error) from None
        if not decompressor.eof or len(data) > size:
            raise ValueError("the frame is cut short or too long")
        return data

    async def verify_signature(self, public_key: bytes, signature: bytes, message: bytes) -> bool:
        """Raises MobpackError in a browser that lacks Ed25519."""
        subtle = js.crypto.subtle
        uses = to_js(["verify"])
        try:
            key = await subtle.importKey("raw", to_js(public_key), "Ed25519", False, uses)
            return bool(await subtle.verify("Ed25519", key, to_js(signature), to_js(message)))
        except JsException as error:
            if error.name == "NotSupportedError":
                raise MobpackError(
                    "this browser cannot check Ed25519 signatures; update it", code="old_browser"
                ) from None
            return False

    async def open_url(self, url: str, first: Js) -> ByteSource:
        """`first` is the promise of a request for the pack's start. Raises NetworkError."""
        try:
            async with asyncio.timeout(PACK_SILENCE_SECONDS):
                response = await first
            if response.status == 206:
                size = (response.headers.get("content-range") or "").rpartition("/")[2]
                if size.isdigit():
                    source = PiecedSource(int(size), url, self.fetch_range)
                    source.hold(0, (await response.arrayBuffer()).to_bytes())
                    return source
                response = await js.fetch(url)  # another origin may hide that header
            _check(response, url)
            return BlobSource(await response.blob())
        except (JsException, TimeoutError):
            raise await self._http.explain(url) from None

    async def fetch_range(self, url: str, offset: int, length: int) -> bytes:
        """Raises NetworkError."""
        headers = {"Range": f"bytes={offset}-{offset + length - 1}"}
        status, body = await self._fetch(url, options(headers=headers))
        return await body.read(0 if status == 206 else offset, length)

    async def fetch_file(self, url: str, cache: str) -> bytes:
        """`cache` is a mode of `fetch`. Raises NetworkError."""
        _, body = await self._fetch(url, options(cache=cache))
        return await body.read(0, body.size)

    async def _fetch(self, url: str, how: Js) -> tuple[int, BlobSource]:
        try:
            async with asyncio.timeout(PACK_SILENCE_SECONDS):
                response = await js.fetch(url, how)
            _check(response, url)
            return response.status, BlobSource(await response.blob())
        except (JsException, TimeoutError):
            raise await self._http.explain(url) from None


def _check(response: Js, url: str) -> None:
    if not response.ok:
        raise NetworkError(
            f"cannot download the pack {url}: HTTP {response.status}", code="download_failed"
        )

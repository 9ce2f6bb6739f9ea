"""A pack's `assets/` as a knowledge base."""

import asyncio
import unicodedata
from collections import deque
from functools import lru_cache

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.limits.tools import CACHED_INDEXES, MAX_ASSET_BYTES, MAX_INDEXED_BYTES
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.tools.builtins.paging import Offset, page_of_items, page_of_text
from mobpack_runtime.tools.builtins.search import Query, TextIndex

FOLDER = "assets/"
# Known by name, so that a page does not download them only to find that they are not text.
_BINARY = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp3", ".wav", ".mp4", ".pdf", ".zip", ".gz")


class ListAssets(Arguments, frozen=True):
    prefix: str = ""
    offset: Offset = 0


class ReadAsset(Arguments, frozen=True):
    path: str
    offset: Offset = 0


class SearchAssets(Arguments, frozen=True):
    query: Query


class Assets:
    def __init__(self, pack: VerifiedPack, max_result_chars: int) -> None:
        self._pack = pack
        self._max_result_chars = max_result_chars

    def tools(self) -> list[Tool]:
        if not any(path.startswith(FOLDER) for path in self._pack.files):
            return []
        return [
            typed_tool(self.search_assets, SearchAssets, read_only=True),
            typed_tool(self.read_asset, ReadAsset, read_only=True),
            typed_tool(self.list_assets, ListAssets, read_only=True),
        ]

    async def list_assets(self, args: ListAssets, call: CallContext) -> object:
        """List the team's reference files, or those whose path starts with `prefix`."""
        prefix = _plain(args.prefix)
        files = self._pack.files
        paths = sorted(
            path for plain, path in self._library().paths.items() if plain.startswith(prefix)
        )
        listed = [{"path": path, "bytes": files[path].size} for path in paths]
        return page_of_items("assets", listed, args.offset)

    async def read_asset(self, args: ReadAsset, call: CallContext) -> object:
        """Read one of the team's reference files, from a character offset."""
        path = self._library().paths.get(_plain(args.path))
        if path is None:
            raise ToolError("there is no such asset; see list_assets", code="not_found")
        return page_of_text(await _text(self._pack, path), args.offset, self._max_result_chars)

    async def search_assets(self, args: SearchAssets, call: CallContext) -> object:
        """Search the team's reference files by keywords. Gives the best passages, each with the
        path and offset that read_asset takes."""
        library = self._library()
        await library.index_all(self._pack)
        hits = library.index.search(args.query)
        found: dict[str, object] = {
            "hits": [
                {"path": FOLDER + hit.name, "offset": hit.offset, "snippet": hit.snippet}
                for hit in hits
            ]
        }
        if library.skipped:
            found["not_searched"] = f"{library.skipped} files that are too large or not UTF-8 text"
        return found

    def _library(self) -> "_Library":
        library = _library_of(self._pack.digest, asyncio.get_running_loop())
        if not library.paths:
            library.unread.extend(path for path in self._pack.files if path.startswith(FOLDER))
            library.paths = {_plain(path): path for path in library.unread}
        return library


class _Library:
    """What all the mobs of one pack share. It outlives the open pack, so it holds none."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}  # as the pack spells them, by their plain spelling
        self.unread: deque[str] = deque()  # in the pack's order, which expands each frame once
        self.index = TextIndex()
        self.skipped = 0
        self._room = MAX_INDEXED_BYTES
        self._indexing = asyncio.Lock()

    async def index_all(self, pack: VerifiedPack) -> None:
        """After a cancel or a failed download, the next search carries on."""
        async with self._indexing:
            while self.unread:
                path = self.unread[0]
                try:
                    text = await _text(pack, path, min(self._room, MAX_ASSET_BYTES))
                except ToolError:
                    self.skipped += 1
                else:
                    await self.index.add(path.removeprefix(FOLDER), text)
                    self._room -= pack.files[path].size
                self.unread.popleft()
                await self.index.pause()


@lru_cache(maxsize=CACHED_INDEXES)
def _library_of(digest: str, loop: asyncio.AbstractEventLoop) -> _Library:
    return _Library()


def _plain(path: str) -> str:
    path = unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./").lstrip("/")
    return "" if path + "/" == FOLDER else path.removeprefix(FOLDER)


async def _text(pack: VerifiedPack, path: str, max_bytes: int = MAX_ASSET_BYTES) -> str:
    """Raises ToolError for what is too large or not text, and what `pack.read` raises."""
    if pack.files[path].size > max_bytes:
        raise ToolError(f"{path} has more than {max_bytes} bytes", code="too_large")
    not_text = ToolError(
        f"{path} is binary, or is text that was not saved as UTF-8", code="not_text"
    )
    if path.lower().endswith(_BINARY) or b"\0" in (data := await pack.read(path)):
        raise not_text
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise not_text from None

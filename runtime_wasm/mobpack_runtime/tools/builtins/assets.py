"""A pack's `assets/` as a knowledge base."""

import asyncio
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.search import CACHED_INDEXES, NAMED_AS_UNSEARCHED
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.tools.builtins.paging import Offset, page_of_items, page_of_text
from mobpack_runtime.tools.builtins.search import Query

if TYPE_CHECKING:
    from mobpack_runtime.search.library import Hit

FOLDER = "assets/"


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
        shared = self._shared()
        paths = sorted(
            shared.library.paths[number]
            for plain, number in shared.numbers.items()
            if plain.startswith(prefix)
        )
        listed = [{"path": path, "bytes": self._pack.files[path].size} for path in paths]
        return page_of_items("assets", listed, args.offset)

    async def read_asset(self, args: ReadAsset, call: CallContext) -> object:
        """Read one of the team's reference files, from a character offset."""
        shared = self._shared()
        number = shared.numbers.get(_plain(args.path))
        if number is None:
            raise ToolError("there is no such asset; see list_assets", code="not_found")
        with _told_to_the_member():
            text = await shared.library.text(self._pack, number)
        return page_of_text(text, args.offset, self._max_result_chars)

    async def search_assets(self, args: SearchAssets, call: CallContext) -> object:
        """Search the team's reference files by keywords. Gives the best passages, each with the
        path and offset that read_asset takes."""
        library = self._shared().library
        with _told_to_the_member():
            hits = await library.search(self._pack, args.query)
        found: dict[str, object] = {"hits": [_shown(hit) for hit in hits]}
        if skipped := library.unreadable:
            named = ", ".join(skipped[:NAMED_AS_UNSEARCHED])
            found["not_searched"] = f"{len(skipped)} files, such as {named}; read_asset says why"
        return found

    def _shared(self) -> "_Shared":
        shared = _shared_by(self._pack.digest, asyncio.get_running_loop())
        if not shared:
            shared.append(_Shared(self._pack))
        return shared[0]


class _Shared:
    """What all the mobs of one pack share."""

    def __init__(self, pack: VerifiedPack) -> None:
        from mobpack_runtime.search.library import Library

        self.library = Library(pack)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each asset's, by the plain spelling of its path."""
        return {_plain(path): number for number, path in enumerate(self.library.paths)}


@lru_cache(maxsize=CACHED_INDEXES)
def _shared_by(digest: str, loop: asyncio.AbstractEventLoop) -> list[_Shared]:
    """A slot, since the pack itself must not be kept as part of the cache's key."""
    return []


@contextmanager
def _told_to_the_member() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ToolError(str(error), code=error.code) from None


def _shown(hit: "Hit") -> dict[str, object]:
    place = hit.place
    named = {"page": place.page, "sheet": place.sheet, "heading": " > ".join(place.headings)}
    known = {key: value for key, value in named.items() if value}
    return {"path": hit.path, **known, "offset": hit.offset, "snippet": hit.snippet}


def _plain(path: str) -> str:
    path = unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./").lstrip("/")
    return "" if path + "/" == FOLDER else path.removeprefix(FOLDER)

"""The tools with which a member lists, reads, searches and writes its run's files.

An offset counts the bytes of a file's text in UTF-8, so that a page costs the same anywhere in it.
"""

import codecs
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Annotated

from msgspec import Meta

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.documents.media_types import is_text, media_type_of
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, OUT, StoredFile
from mobpack_runtime.files.calls import CallFiles
from mobpack_runtime.files.names import safe_name
from mobpack_runtime.files.sources import pieces_of
from mobpack_runtime.files.spreadsheets import without_formulas
from mobpack_runtime.limits import files as limits
from mobpack_runtime.limits.search import MAX_QUERY_CHARS
from mobpack_runtime.limits.tools import LISTED_ITEMS, PAGE_CHARS
from mobpack_runtime.tools.builtins.paging import Offset, page_of_items

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_OPENED_AS_SHEETS = (".xls", ".slk", ".dif")  # a spreadsheet runs their formulas, even from text
_MAX_CHAR_BYTES = 4


class ListFiles(Arguments, frozen=True):
    offset: Offset = 0


class ReadFile(Arguments, frozen=True):
    path: str
    offset: Offset = 0


class SearchFiles(Arguments, frozen=True):
    query: Annotated[str, Meta(min_length=1, max_length=MAX_QUERY_CHARS)]
    path: Annotated[str, Meta(description="Only files whose path starts so.")] = ""


class WriteFile(Arguments, frozen=True):
    path: Annotated[str, Meta(description="Such as out/report.md.")]
    content: str


def _files_of(call: CallContext) -> CallFiles:
    assert call.files is not None
    return call.files


def _text_of(
    files: CallFiles, path: str, file: StoredFile, start: int
) -> AsyncGenerator[bytes, None]:
    """Plain text that is too long to take out whole is read where it lies, as UTF-8."""
    if is_text(file.media_type) and not 0 < file.size <= limits.MAX_TEXT_CHARS:
        return files.read(file, start)
    return files.read_text(path, file, start)


class FileTools(Feature):
    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._mob.team.extension.profile(role).files:
            return ()
        flags = {"journaled": False, "uses_files": True}
        return [
            typed_tool(self.list_files, ListFiles, read_only=True, **flags),
            typed_tool(self.read_file, ReadFile, read_only=True, **flags),
            typed_tool(self.search_files, SearchFiles, read_only=True, **flags),
            typed_tool(self.write_file, WriteFile, idempotent=True, **flags),
        ]

    async def list_files(self, args: ListFiles, call: CallContext) -> object:
        """List the files of this task: in/ has those that were given, out/ those written."""
        listed = [
            {"path": path, "size": file.size, "media_type": file.media_type}
            for path, file in sorted((await _files_of(call).table()).items())
        ]
        return page_of_items("files", listed, args.offset)

    async def read_file(self, args: ReadFile, call: CallContext) -> object:
        """Read a file's text, a page at a time. PDF, Word, Excel and HTML files are read too."""
        files = _files_of(call)
        table = await files.table()
        path = next((p for p in (args.path, IN + args.path, OUT + args.path) if p in table), None)
        if path is None:
            raise ToolError(f"there is no file {args.path!r}; call list_files", code="not_found")
        most = max(min(PAGE_CHARS, self._mob.limits.max_tool_result_chars // 2), _MAX_CHAR_BYTES)
        data = b""
        async with aclosing(_text_of(files, path, table[path], args.offset)) as pieces:
            while len(data) <= most and (piece := await anext(pieces, b"")):
                data += piece
        if not data and args.offset:
            raise ToolError("the text ends before that offset", code="invalid_arguments")
        is_last = len(data) <= most
        page, used = codecs.utf_8_decode(data[:most], "replace", is_last)
        return page if is_last else f"{page}\n[There is more; go on at offset {args.offset + used}]"

    async def search_files(self, args: SearchFiles, call: CallContext) -> object:
        """Find a word or an exact phrase in the files' text, in any case. Each match has an
        offset for read_file."""
        if not args.query.strip():
            raise ToolError("the query is empty", code="invalid_arguments")
        files = _files_of(call)
        # A document's lines may break anywhere in a phrase.
        phrase = re.compile(r"\s{1,8}".join(map(re.escape, args.query.split())), re.IGNORECASE)
        matches: list[object] = []
        unread = []
        for path, file in sorted((await files.table()).items()):
            if not path.startswith((args.path, IN + args.path, OUT + args.path)):
                continue
            try:
                async with aclosing(_matches(phrase, _text_of(files, path, file, 0))) as found:
                    async for offset, text in found:
                        if len(matches) == limits.MAX_SEARCH_MATCHES:
                            return {"matches": matches, "more": "narrow the query or the path"}
                        matches.append({"path": path, "offset": offset, "text": text})
            except InputError as error:
                unread.append(str(error))
        return {"matches": matches} | ({"not_searched": unread[:LISTED_ITEMS]} if unread else {})

    async def write_file(self, args: WriteFile, call: CallContext) -> object:
        """Write a text file, such as Markdown or CSV, into out/ for the user. It replaces any
        file of that name."""
        path = args.path if args.path.startswith((IN, OUT)) else OUT + args.path
        name = safe_name(path).lower()
        if not is_text(media_type_of(name, b"")) or name.endswith(_OPENED_AS_SHEETS):
            message = f"{name} is not a kind of text file; write .md, .txt, .csv or .html"
            raise ToolError(message, code="invalid_arguments")
        text = without_formulas(args.content) if name.endswith(_TABLE_SUFFIXES) else args.content
        file = await _files_of(call).write(path, pieces_of(text.encode()))
        return {"path": path, "size": file.size}


async def _matches(
    phrase: re.Pattern[str], pieces: AsyncGenerator[bytes, None]
) -> AsyncGenerator[tuple[int, str], None]:
    """The text around each match, with its offset."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    around = limits.MATCH_CONTEXT_CHARS
    held_back = 8 * len(phrase.pattern) + around  # a match may go on into the next piece
    window = ""
    window_offset = 0
    searched = 0
    is_last = False
    async with aclosing(pieces):
        while not is_last:
            piece = await anext(pieces, b"")
            is_last = not piece
            window += decoder.decode(piece, is_last)
            end = len(window) if is_last else max(len(window) - held_back, 0)
            while (found := phrase.search(window, searched)) and found.start() < end:
                start = max(found.start() - around, 0)
                shown = _encoded(window[start : found.end() + around]).decode(errors="replace")
                yield window_offset + len(_encoded(window[:start])), shown
                searched = found.end()
            dropped = max(end - around, 0)
            window_offset += len(_encoded(window[:dropped]))
            window = window[dropped:]
            searched = max(searched, end) - dropped


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")

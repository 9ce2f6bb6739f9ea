"""Reading a pack's assets into an index, whether at its build or at its first search."""

from collections.abc import Iterator
from io import BytesIO

from msgspec import Struct

from mobpack_runtime.documents import Part, media_types, problems
from mobpack_runtime.documents.extraction import read_parts
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import search as limits
from mobpack_runtime.search.index import Index

FOLDER = "assets/"
DOCUMENTS = (media_types.PDF, media_types.WORD, media_types.EXCEL)


class Unreadable(Struct, frozen=True):
    code: str
    message: str


def check_worth_reading(path: str, size: int) -> None:
    """By name and size alone, so that a page need not download it. Raises InputError."""
    media_type = media_types.media_type_of(path, b"")
    if media_type not in DOCUMENTS and not media_types.is_text(media_type):
        raise problems.unsupported(path, media_type)
    limit = limits.MAX_DOCUMENT_BYTES if media_type in DOCUMENTS else limits.MAX_ASSET_BYTES
    if size > limit:
        raise problems.too_long(path, limit, "bytes")


def parts_of(path: str, data: bytes) -> Iterator[Part]:
    """Raises InputError."""
    return read_parts(path, BytesIO(data), max_chars=limits.MAX_ASSET_CHARS)


class AssetIndex:
    """A document's number is its place among the assets that this covers."""

    def __init__(self, room: int) -> None:
        self.index = Index()
        self.texts: dict[int, str] = {}  # of those whose text is not simply their bytes
        self.unreadable: dict[int, Unreadable] = {}
        self.room = room  # for more characters

    def wants(self, number: int, path: str, size: int) -> bool:
        try:
            check_worth_reading(path, size)
        except InputError as error:
            self.unreadable[number] = Unreadable(error.code, str(error))
        return number not in self.unreadable

    def add(self, number: int, path: str, data: bytes) -> Iterator[None]:
        """Yields after each bit of work."""
        parts = []
        try:
            for part in parts_of(path, data):
                parts.append(part)
                yield
        except InputError as error:
            self.unreadable[number] = Unreadable(error.code, str(error))
            return
        text = "".join(part.text for part in parts)
        if len(text) > self.room:
            message = (
                f"{path} is past the {limits.MAX_INDEXED_CHARS:,} characters that a pack's index "
                "holds; take out the assets that need no search"
            )
            self.unreadable[number] = Unreadable("index_full", message)
            return
        self.room -= len(text)
        if text != as_written(data):
            self.texts[number] = text
        name = path.removeprefix(FOLDER)
        yield from self.index.add(number, name.rpartition(".")[0] or name, parts)


def as_written(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

"""The search index that a build makes of `assets/`, a segment at a time."""

import sys
from collections import deque
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version

from msgspec import Raw, msgpack

from mobpack.packs.body import Body
from mobpack.packs.cutting import groups
from mobpack.packs.earlier import Earlier, IndexedSegment
from mobpack.packs.selection import OpenFile, Selection, changed_meanwhile
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import search as limits
from mobpack_runtime.limits.packs import MAX_FILES
from mobpack_runtime.pack import FileEntry
from mobpack_runtime.search import files
from mobpack_runtime.search.assets import FOLDER, AssetIndex, check_worth_reading

# Another version of one of these may find other text.
_READERS = ("mobpack", "chardet", "mammoth", "openpyxl", "pypdf")


class Indexer:
    """It reads only bytes that are packed, so nothing that is left out can reach the index."""

    def __init__(self, selection: Selection, earlier: Earlier | None) -> None:
        self.segments: dict[str, IndexedSegment] = {}  # for the next build
        self.warnings: list[str] = []
        self._selection = selection
        self._sources = {file.path: file for file in selection.files}
        self._earlier = earlier
        self._tools = " ".join([sys.version, *map(version, _READERS)])

    def index(self, body: Body, ships: bool) -> None:
        """Note each asset that cannot be searched, and add the index if the pack `ships` one.

        Raises InputError or StaleError.
        """
        assets = [entry for entry in body.files if entry.path.startswith(FOLDER)]
        room = limits.MAX_INDEXED_CHARS
        segments = []
        new_files: dict[str, bytes] = {}
        for stretch in _segments(assets):
            key = sha256(f"{self._tools} {files.stamp_of(assets[stretch])}".encode()).hexdigest()
            segment = self._reusable(key, room, ships)
            if segment is None:
                segment, made = self._make(assets[stretch], room)
                new_files |= made if ships else {}
            problems = msgpack.decode(segment.described, type=files.Segment).unreadable.values()
            self.warnings += [f"cannot be searched: {problem.message}" for problem in problems]
            if all(problem.code != "index_full" for problem in problems):
                self.segments[key] = segment
            room -= segment.characters
            segments.append(segment)
        if ships:
            described = [segment.described for segment in segments]
            new_files[files.CATALOG_PATH] = files.catalog_file(files.stamp_of(assets), described)
            paths = [path for segment in segments for path in segment.paths]
            self._add(body, [*paths, files.CATALOG_PATH], new_files)

    def _reusable(self, key: str, room: int, ships: bool) -> IndexedSegment | None:
        if self._earlier is None or (segment := self._earlier.segments.get(key)) is None:
            return None
        is_at_hand = not ships or self._earlier.paths.issuperset(segment.paths)
        return segment if is_at_hand and segment.characters <= room else None

    def _make(
        self, assets: Sequence[FileEntry], room: int
    ) -> tuple[IndexedSegment, dict[str, bytes]]:
        index = AssetIndex(room)
        for number, entry in enumerate(assets):
            if index.wants(number, entry.path, entry.size):
                deque(index.add(number, entry.path, self._read(entry)), maxlen=0)
        segment, made = files.segment_files(index, [entry.path for entry in assets])
        return IndexedSegment(Raw(msgpack.encode(segment)), room - index.room, list(made)), made

    def _read(self, entry: FileEntry) -> bytes:
        opened = self._selection.read([self._sources[entry.path]])
        data = b"".join([chunk for file in opened for chunk in (file.start, *file.rest)])
        if sha256(data).hexdigest() != entry.sha256:
            raise changed_meanwhile(entry.path)
        return data

    def _add(self, body: Body, paths: list[str], new_files: dict[str, bytes]) -> None:
        if len(body.files) + len(paths) > MAX_FILES:
            self.warnings.append(
                f"the search index needs {len(paths):,} more files than the pack's "
                f"{len(body.files):,}, of at most {MAX_FILES:,}, so each run's first search waits "
                "for one to be made"
            )
            return
        for path in paths:
            if (data := new_files.get(path)) is not None:
                body.add([OpenFile(path, len(data), data, ())], advance=lambda size: None)
            elif self._earlier:
                self._earlier.copy(self._earlier.bundles[path], body)


def _segments(assets: Sequence[FileEntry]) -> list[slice]:
    """A change to an asset costs its segment, and a search reads a file of each segment."""
    sizes = list(map(_bytes_to_read, assets))
    limit = min(
        sum(entry.size for entry in assets) // limits.SEGMENT_OF_ALL_ASSETS,
        sum(sizes) // limits.SEGMENT_OF_SEARCHED_ASSETS,
    )
    paths = [entry.path for entry in assets]
    return groups(paths, sizes, max(limit, limits.SMALL_SEGMENT_BYTES))


def _bytes_to_read(entry: FileEntry) -> int:
    try:
        check_worth_reading(entry.path, entry.size)
    except InputError:
        return 0
    return entry.size

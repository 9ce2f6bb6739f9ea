"""The search index that a build makes of `assets/`."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from mobpack.packs.selection import OpenFile
from mobpack_runtime.limits.packs import MAX_FILES
from mobpack_runtime.pack import FileEntry
from mobpack_runtime.search.assets import FOLDER, AssetIndex
from mobpack_runtime.search.files import index_files, stamp_of


class Indexer:
    """It reads the very bytes that are packed, so nothing that is left out can reach the index."""

    def __init__(self) -> None:
        self._assets = AssetIndex()
        self._notes: list[str] = []

    def watch(self, files: Iterable[OpenFile]) -> Iterator[OpenFile]:
        """Pass the files on, and index the assets among them."""
        number = 0
        for file in files:
            if file.path.startswith(FOLDER):
                if self._assets.wants(number, file.path, file.size):
                    data = b"".join([file.start, *file.rest])
                    deque(self._assets.add(number, file.path, data), maxlen=0)
                    file = file._replace(start=data, rest=())
                number += 1
            yield file

    def files(self, packed: Sequence[FileEntry]) -> dict[str, bytes]:
        """The index's own files, once all others are packed."""
        stamp = stamp_of(entry for entry in packed if entry.path.startswith(FOLDER))
        made = index_files(self._assets, stamp)
        if len(packed) + len(made) > MAX_FILES:
            self._notes.append(
                f"the search index needs {len(made):,} more files than the pack's {len(packed):,}, "
                f"of at most {MAX_FILES:,}, so each run's first search waits for one to be made"
            )
            return {}
        return made

    def warnings(self) -> list[str]:
        problems = self._assets.unreadable.values()
        return [f"cannot be searched: {problem.message}" for problem in problems] + self._notes

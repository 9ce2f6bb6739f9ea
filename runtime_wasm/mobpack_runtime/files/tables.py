"""What a table of files may hold."""

from collections.abc import Iterator

from mobpack_runtime.errors import InputError
from mobpack_runtime.files import FileChanges, FileTable
from mobpack_runtime.files.names import folded
from mobpack_runtime.limits import files as limits


def _places(path: str) -> Iterator[str]:
    """The path, and each folder above it with its slash."""
    yield path
    while path := path.rpartition("/")[0]:
        yield path + "/"


def _key(place: str) -> str:
    return folded(place.removesuffix("/"))


class TableGuard:
    """Checks each change to one table, at a cost that does not grow with the table."""

    def __init__(self, table: FileTable) -> None:
        self.table = table
        self._spellings: dict[str, str] = {}
        self._uses: dict[str, int] = {}
        self._bytes = sum(file.size for file in table.values())
        for path in table:
            self._add(path)

    def admit(self, changes: FileChanges) -> None:
        """The caller then makes the changes. Raises InputError, having changed nothing."""
        added = [path for path, file in changes.items() if file and path not in self.table]
        removed = [path for path, file in changes.items() if not file and path in self.table]
        size = self._bytes + growth_of(self.table, changes)
        check_totals(len(self.table) + len(added) - len(removed), size)
        for path in removed:
            self._remove(path)
        for count, path in enumerate(added):
            if clash := self._clash(path):
                for undone in added[:count]:
                    self._remove(undone)
                for undone in removed:
                    self._add(undone)
                raise InputError(
                    f"{path} cannot lie beside {clash} on every system; choose another name",
                    code="bad_file_name",
                )
            self._add(path)
        self._bytes = size

    def _clash(self, path: str) -> str | None:
        for place in _places(path):
            if (spelling := self._spellings.get(_key(place), place)) != place:
                return spelling
        return None

    def _add(self, path: str) -> None:
        for place in _places(path):
            key = _key(place)
            self._spellings[key] = place
            self._uses[key] = self._uses.get(key, 0) + 1

    def _remove(self, path: str) -> None:
        for key in map(_key, _places(path)):
            self._uses[key] -= 1
            if not self._uses[key]:
                del self._uses[key]
                del self._spellings[key]


def growth_of(table: FileTable, changes: FileChanges) -> int:
    """In bytes, and below zero if the table shrinks."""
    added = sum(file.size for file in changes.values() if file)
    return added - sum(table[path].size for path in changes if path in table)


def check_totals(count: int, size: int) -> None:
    """Raises InputError."""
    if count > limits.MAX_RUN_FILES:
        message = f"a run may have {limits.MAX_RUN_FILES:,} files; put several into one"
        raise InputError(message, code="too_many_files", limit=limits.MAX_RUN_FILES)
    if size > limits.MAX_RUN_BYTES:
        message = f"a run's files may have {limits.MAX_RUN_BYTES:,} bytes together; split the work"
        raise InputError(message, code="file_too_large", limit=limits.MAX_RUN_BYTES)

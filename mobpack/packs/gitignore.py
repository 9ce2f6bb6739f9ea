"""What the `.gitignore` files inside a source folder ignore. None above it is read.

pathspec lets a pattern for a folder decide for all that is in it, so that `!a/` would bring back
an ignored `a/b/`. gitmatch tests a path by itself, as git does.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import normalize

if TYPE_CHECKING:
    from gitmatch import Pattern

GITIGNORED = "listed in .gitignore"


class GitIgnores:
    def __init__(self, root: str) -> None:
        self._root = root
        self._patterns: dict[str, list[Pattern[str]]] = {}  # by the folder that holds them
        self._is_ignored = {"": False}  # by folder

    def ignores(self, path: str) -> bool:
        """`path` is relative to the root, and ends in `/` if it is a folder."""
        if path in self._is_ignored:
            return self._is_ignored[path]
        ignored = self.ignores(_parent(path)) or self._matches(path)
        if path.endswith("/"):
            self._is_ignored[path] = ignored
        return ignored

    def _matches(self, path: str) -> bool:
        """The nearest file that has a pattern for `path` decides, by its last such pattern."""
        is_folder = path.endswith("/")
        folder = path
        while folder:
            folder = _parent(folder)
            if folder not in self._patterns:
                self._patterns[folder] = _read(Path(self._root, folder, ".gitignore"))
            relative = normalize("NFC", path.removeprefix(folder).rstrip("/"))
            for pattern in reversed(self._patterns[folder]):
                if pattern.match(relative, is_folder):
                    return not pattern.negative
        return False


def _parent(path: str) -> str:
    return path[: path.rstrip("/").rfind("/") + 1]


def _read(file: Path) -> "list[Pattern[str]]":
    if file.is_symlink() or not file.is_file():  # git follows no link here either
        return []
    from gitmatch import InvalidPatternError, pattern2regex

    patterns = []
    for line in normalize("NFC", file.read_text("utf-8-sig", "surrogateescape")).split("\n"):
        with suppress(InvalidPatternError):  # git passes over such a line
            if regex := pattern2regex(line):
                patterns.append(regex.compile())
    return patterns

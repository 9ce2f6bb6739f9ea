"""Finds a team's files in a folder, alike on every file system."""

import unicodedata
from pathlib import Path

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.definitions import MAX_DEFINITION_BYTES, MAX_SUGGESTION_CHOICES
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.files import Found, TeamFiles


class FolderFiles(TeamFiles):
    """Names are matched against listings, so that case counts and Unicode form does not."""

    def __init__(self, folder: Path, report: Report) -> None:
        super().__init__(self._look_up, self._neighbours, report)
        self._root = folder.resolve()
        self._listings: dict[str, dict[str, str]] = {}
        self._embedded = 0

    def load(self, *paths: str) -> None:
        for path in paths:
            if path not in self.contents:
                self.contents[path] = (self._root / path).read_bytes()

    def exists(self, path: str) -> bool:
        return self._real_path(path) is not None

    def is_folder(self, path: str) -> bool:
        real = self._real_path(path)
        return real is not None and (self._root / real).is_dir()

    def embed(self, written: str, at: Location) -> str | None:
        """Load a skill or schema that is to be copied into a compiled file. Gives its real path."""
        if (found := self.find_text(written, at)) is None:
            return None
        self._embedded += found.size
        if self._embedded > MAX_DEFINITION_BYTES:
            size = f"more than {MAX_DEFINITION_BYTES:,} bytes"
            self._report.error("too_large", at, f"each use copies the file, {size} in all; trim it")
            return None
        self.load(found.path)
        return found.path

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            place = self._root / folder
            names = [entry.name for entry in place.iterdir()] if place.is_dir() else []
            self._listings[folder] = {unicodedata.normalize("NFC", name): name for name in names}
        return self._listings[folder]

    def _real_path(self, path: str) -> str | None:
        real = ""
        for part in path.split("/"):
            if (name := self._listing(real).get(part)) is None:
                return None
            real = f"{real}/{name}" if real else name
        return real

    def _look_up(self, path: str) -> Found | None:
        real = self._real_path(path)
        if real is None or not (file := self._root / real).is_file():
            return None
        if not file.resolve().is_relative_to(self._root):
            raise InputError(
                f"{quote(path)} is a link that leads out of the folder; copy the file in",
                code="invalid_path",
            )
        return Found(real, file.stat().st_size)

    def _neighbours(self, path: str) -> list[str]:
        folder = path.rpartition("/")[0]
        real = self._real_path(folder) if folder else ""
        names = {} if real is None else self._listing(real)
        if len(names) > MAX_SUGGESTION_CHOICES:
            return []
        paths = (f"{folder}/{name}".lstrip("/") for name in names)
        return [other for other in paths if other != path]

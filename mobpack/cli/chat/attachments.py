"""The files that go with a chat's messages."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mobpack.cli.run_files import path_as_typed
from mobpack_runtime.errors import InputError
from mobpack_runtime.team import Team

_ANY_INPUT = "files"  # a team with no flow and no file input takes any name


class Attachments:
    """A run can read only its own files, so they go with each message until others replace them.

    Only a team with no way to read a file is given its text instead, once, and remembers it.
    """

    def __init__(self, team: Team, given: Mapping[str, Sequence[Path]]) -> None:
        self._team = team
        self._inputs = team.extension.file_inputs
        profiles = team.extension.profiles.values()
        has_tools = any(profile.files or profile.python for profile in profiles)
        self._lasts = bool(self._inputs) or has_tools
        self._sent: dict[str, list[Path]] = {}
        self._new: dict[str, list[Path]] = {}
        for name, paths in given.items():
            for path in paths:
                self._add(name, path)

    def attach(self, typed: str) -> Path:
        """`typed` is PATH or NAME=PATH. Raises InputError."""
        name, equals, rest = typed.partition("=")
        if equals and name in self._inputs:
            return self._add(name, _path_in(rest))
        if len(self._inputs) > 1:
            raise InputError(f"write /attach NAME=PATH, with one of: {', '.join(self._inputs)}")
        return self._add(next(iter(self._inputs), _ANY_INPUT), _path_in(typed))

    def _add(self, name: str, path: Path) -> Path:
        if self._team.definition.flows and not self._inputs:
            raise InputError(f"{self._team.name} takes no files")
        if not _is_file(path):
            raise InputError(f"there is no file {path}")
        if self._inputs.get(name) == "one":
            self._new[name] = []
        self._new.setdefault(name, []).append(path)
        return path

    def for_message(self) -> dict[str, list[Path]]:
        return self._sent | self._new

    def mark_sent(self) -> None:
        self._sent = self.for_message() if self._lasts else {}
        self._new = {}

    def clear(self) -> None:
        self._sent = {}
        self._new = {}


def _path_in(typed: str) -> Path:
    """A terminal quotes or escapes the path of a file that is dropped on it."""
    text = typed.strip()
    if not text:
        raise InputError("write /attach PATH")
    readings = [path_as_typed(each) for each in (text, text.strip("'\""), text.replace("\\", ""))]
    return next(filter(_is_file, readings), readings[0])


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # its name is too long, or its folder is closed to us
        return False

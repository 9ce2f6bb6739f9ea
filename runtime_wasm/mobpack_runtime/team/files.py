"""The files that a team needs: found and sized first, so that the caller can then read them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, OUT
from mobpack_runtime.limits.definitions import (
    MAX_ATTACHED_BYTES,
    MAX_IMAGE_BYTES,
    MAX_TEXT_BYTES,
    MAX_TOTAL_TEXT_BYTES,
)
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.layout import (
    DEFINITION,
    FIXED_FILE_LIMITS,
    MANIFEST,
    canonical_path,
)
from mobpack_runtime.team.definition.types import Definition, PathSkill
from mobpack_runtime.team.definition.walking import blocks_of, steps_of

_REMEDIES = {MANIFEST: "add it, with a name and a version under [mobpack]"}


class Found(NamedTuple):
    path: str  # as the pack or folder spells it
    size: int


def is_inline(schema_ref: str) -> bool:
    return schema_ref.lstrip().startswith("{")


class TeamFiles:
    """`lookup` takes a canonical path, and may raise InputError for a file that it will not give.
    `nearby` lists what a path that was not found may have meant.
    """

    def __init__(
        self,
        lookup: Callable[[str], Found | None],
        nearby: Callable[[str], Collection[str]],
        report: Report,
    ) -> None:
        self._lookup = lookup
        self._nearby = nearby
        self._report = report
        self._text_sizes: dict[str, int] = {}
        self._text_total = 0
        self.found: dict[str, str] = {}  # the real path, by the path as written
        self.contents: dict[str, bytes] = {}  # by real path; the caller fills it

    def read(self, written: str) -> bytes | None:
        return self.contents.get(self.found.get(written, ""))

    def find_fixed(self, required: Collection[str] = ()) -> list[str]:
        """The paths to read for `read_draft`."""
        for name, limit in FIXED_FILE_LIMITS.items():
            self.find(name, (name,), limit, optional=name not in required)
        return [name for name in FIXED_FILE_LIMITS if name in self.found]

    def find_named(self, definition: Definition | None) -> list[str]:
        """The paths to read for `assemble`. Images are found too, but not read until used."""
        if definition is None:
            return []
        for name, skill in definition.skills.items():
            if isinstance(skill, PathSkill):
                self.find_text(skill.path, (DEFINITION, "skills", name, "path"))
        for at, step in steps_of(definition):
            if (ref := step.expected_schema_ref) is not None and not is_inline(ref):
                self.find_text(ref, (*at, "expected_schema_ref"))
        for at, block in blocks_of(definition):
            path = block.get("path")
            if not path or type(path) is not str:
                continue
            if block.get("type") == "image":
                self.find(path, (*at, "path"), MAX_IMAGE_BYTES)
            elif block.get("type") == "file" and not ("{{" in path or path.startswith((IN, OUT))):
                self.find(path, (*at, "path"), MAX_ATTACHED_BYTES)
        return [path for path in self._text_sizes if path not in self.contents]

    def find_text(self, written: str, at: Location) -> Found | None:
        found = self.find(written, at, MAX_TEXT_BYTES)
        if found is None or found.path in self._text_sizes:
            return found
        if self._text_total + found.size > MAX_TOTAL_TEXT_BYTES:
            limit = f"{MAX_TOTAL_TEXT_BYTES:,} bytes"
            self._report.error("too_large", at, f"skills and schemas exceed {limit}; drop some")
            return None
        self._text_sizes[found.path] = found.size
        self._text_total += found.size
        return found

    def find(
        self, written: str, at: Location, limit: int, *, optional: bool = False
    ) -> Found | None:
        report = self._report
        if (path := canonical_path(written)) is None:
            remedy = "write a relative path with /, and without .."
            report.error("invalid_path", at, f"{quote(written)} is not in the team; {remedy}")
            return None
        try:
            found = self._lookup(path)
        except InputError as error:
            report.error(error.code, at, str(error))
            return None
        if found is None:
            if not optional:
                remedy = report.suggest(path, self._nearby(path), _REMEDIES.get(path, "add it"))
                report.error("missing_file", at, f"there is no file {quote(path)}; {remedy}")
            return None
        if found.size > limit:
            size = f"{quote(path)} has {found.size:,} bytes"
            report.error("too_large", at, f"{size}, and the limit is {limit:,}; make it smaller")
            return None
        self.found[written] = found.path
        return found

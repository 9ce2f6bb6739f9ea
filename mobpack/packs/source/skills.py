"""Compiles a team's skills: prompt files, and folders in the Agent Skills layout."""

import re
from urllib.parse import unquote

from mobpack.packs.source.folder import FolderFiles
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.documents import read_text
from mobpack_runtime.team.definition.extension import SkillFolder
from mobpack_runtime.team.definition.layout import DEFINITION, EXTENSION, canonical_path
from mobpack_runtime.team.definition.types import InlineSkill, PathSkill
from mobpack_runtime.team.draft import Draft

SKILL_FILE = "SKILL.md"

_LINK = re.compile(r"\]\((?:\./)?((?:references|scripts|assets)/[^\s()#?]+)")


def portable_skill(
    skill: InlineSkill | PathSkill, at: Location, files: FolderFiles, report: Report
) -> InlineSkill | PathSkill:
    """Meerkat reads prompt files only under skills/, so one from elsewhere goes inline."""
    if isinstance(skill, InlineSkill) or (path := canonical_path(skill.path)) is None:
        return skill
    if path.startswith("skills/") or (real := files.embed(path, at)) is None:
        return PathSkill(path)
    return InlineSkill(read_text(files.contents[real], (real,), report) or "")


class SkillCompiler:
    """A folder's instructions go inline, so that no runtime has to read front matter."""

    def __init__(self, files: FolderFiles, report: Report) -> None:
        self._files = files
        self._report = report
        self.skills: dict[str, InlineSkill | PathSkill] = {}
        self.folders: dict[str, SkillFolder] = {}  # by their names in `skills`

    def add(self, name: str, skill: InlineSkill | PathSkill, at: Location) -> None:
        path = canonical_path(skill.path) if isinstance(skill, PathSkill) else None
        if path is not None and self._files.is_folder(path):
            self.add_folder(name, path, at)
        elif path is not None and self._is_skill_file(path, at):
            self.add_folder(name, path.rpartition("/")[0], at)
        else:
            self.skills[name] = portable_skill(skill, at, self._files, self._report)

    def add_folder(self, name: str, folder: str, at: Location) -> None:
        from mobpack.packs.source.front_matter import read_skill_file  # YAML is slow to import

        report = self._report
        self.skills[name] = InlineSkill("")
        if not folder:
            remedy = f"move it, with its files, to skills/NAME/{SKILL_FILE}"
            report.error("invalid_skill", at, f"a skill needs a folder of its own; {remedy}")
            return
        if (real := self._files.embed(f"{folder}/{SKILL_FILE}", at)) is None:
            return
        text = read_text(self._files.contents[real], (real,), report)
        if text is None or (read := read_skill_file(real, text, report)) is None:
            return
        self.skills[name] = InlineSkill(read.body)
        self.folders[name] = SkillFolder(folder, read.name, read.description)
        for link in dict.fromkeys(_LINK.findall(read.body)):
            target = canonical_path(f"{folder}/{unquote(link)}")
            if target is None or not self._files.exists(target):
                problem = f"links to {quote(link)}, which is not in its folder"
                report.warning("missing_file", (real,), f"{problem}; add it or drop the link")

    def _is_skill_file(self, path: str, at: Location) -> bool:
        """One without front matter is a prompt like any other."""
        if path.rpartition("/")[2] != SKILL_FILE:
            return False
        if (found := self._files.find_text(path, at)) is None:
            return False
        self._files.load(found.path)
        text = read_text(self._files.contents[found.path], (found.path,), self._report)
        return text is not None and text.lstrip().startswith("---")


def check_unpacked_skills(draft: Draft, files: FolderFiles, report: Report) -> None:
    """In an unpacked pack, an edit to a SKILL.md alone would change nothing."""
    if draft.definition is None:
        return
    fresh = SkillCompiler(files, report)
    for name, stated in draft.extension.skills.items():
        fresh.add_folder(name, stated.path, (EXTENSION, "skills", name, "path"))
        is_same = fresh.skills[name] == draft.definition.skills.get(name)
        if name in fresh.folders and not (is_same and fresh.folders[name] == stated):
            report.error(
                "invalid_skill",
                (f"{stated.path}/{SKILL_FILE}",),
                f"differs from its copy under `skills` in {DEFINITION} and {EXTENSION}; "
                "make the same edit there",
            )

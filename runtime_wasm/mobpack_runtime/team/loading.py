"""Teams from packs, and from definitions given in memory."""

import unicodedata
from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.definitions import MAX_DEFINITION_BYTES
from mobpack_runtime.pack import PackFiles, VerifiedPack
from mobpack_runtime.team.assembly import assemble
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import convert, parse_toml, plain_table
from mobpack_runtime.team.definition.extension import FORMAT_VERSION, Extension
from mobpack_runtime.team.definition.layout import DEFINITION, MANIFEST, MOB_TOML
from mobpack_runtime.team.definition.mob_toml import compile_mob_toml
from mobpack_runtime.team.definition.types import Definition, InlineSkill, PathSkill
from mobpack_runtime.team.draft import Draft, read_draft
from mobpack_runtime.team.files import Found, TeamFiles
from mobpack_runtime.team.model import Team


async def load_team(pack: VerifiedPack) -> Team:
    """Raises DefinitionError with every diagnostic, or RefusedError for an altered file."""
    if not isinstance(pack, VerifiedPack):
        raise TypeError("only a verified pack can be loaded: call open_pack()")
    report = Report()
    team = await survey_pack(pack, report)
    report.raise_errors()
    return replace(team, pack=pack)


async def survey_pack(pack: PackFiles, report: Report, *, must_run: bool = False) -> Team:
    """As much of the team as can be read, to look at. `report` gets what is wrong with it."""

    @cache
    def composed() -> dict[str, str]:
        return {unicodedata.normalize("NFC", path): path for path in pack.files}

    def lookup(path: str) -> Found | None:
        if path not in pack.files and not path.isascii():
            path = composed().get(path, path)
        return Found(path, pack.files[path].size) if path in pack.files else None

    files = TeamFiles(lookup, lambda _: pack.files, report)
    for path in files.find_fixed(required=(MANIFEST, DEFINITION)):
        files.contents[path] = await pack.read(path)
    draft = read_draft(files.contents, report)
    for path in files.find_named(draft.definition):
        files.contents[path] = await pack.read(path)
    if report.thorough:
        from mobpack_runtime.team.definition.file_checks import check_own_folders

        check_own_folders(pack.files, report)
    return assemble(draft, files, report, must_run=must_run)


def team_from_definition(
    definition: Definition | dict[str, Any] | str,
    skills: Mapping[str, str] | None = None,
    extension: Extension | None = None,
) -> Team:
    """A team with no pack. A `str` is the text of a mob.toml.

    No file is read: `skills` gives each skill's text, by its name or its path.
    Raises DefinitionError with every diagnostic.
    """
    report = Report()
    parsed = _parse(definition, report)
    if parsed and skills:
        by_path = {
            name: skills[skill.path]
            for name, skill in parsed.skills.items()
            if isinstance(skill, PathSkill) and skill.path in skills
        }
        inline = {name: InlineSkill(text) for name, text in (by_path | dict(skills)).items()}
        parsed = replace(parsed, skills=parsed.skills | inline)
    files = TeamFiles(_refuse_file, lambda _: (), report)
    files.find_named(parsed)
    draft = Draft(definition=parsed, extension=extension or Extension(FORMAT_VERSION))
    team = assemble(draft, files, report, must_run=True)
    report.raise_errors()
    return team


class PlainTeam(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A team that has no pack, as it is stored or sent to a host."""

    definition: Definition
    skills: dict[str, str]
    extension: Extension | None = None

    @classmethod
    def of(cls, team: Team) -> "PlainTeam":
        has_more = team.extension != Extension(FORMAT_VERSION)
        return cls(team.definition, team.skills, team.extension if has_more else None)

    def checked(self) -> Team:
        """Raises DefinitionError."""
        return team_from_definition(self.definition, self.skills, self.extension)


def _parse(definition: Definition | dict[str, Any] | str, report: Report) -> Definition | None:
    if isinstance(definition, Definition):
        return definition
    if not isinstance(definition, str):
        table = plain_table(definition, (DEFINITION,), report)
        return None if table is None else convert(table, Definition, (DEFINITION,), report)
    if len(definition) > MAX_DEFINITION_BYTES:
        report.error("too_large", (MOB_TOML,), f"exceeds {MAX_DEFINITION_BYTES:,} bytes; split it")
        return None
    table = parse_toml(definition.removeprefix("\ufeff"), (MOB_TOML,), report)
    return None if table is None else compile_mob_toml(table, report)


def _refuse_file(path: str) -> None:
    raise InputError(
        f"{path!r} cannot be read, since this definition has no pack; write its content inline",
        code="missing_file",
    )

"""What a pack holds."""

from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from mobpack.packs.opening import Reference, open_unverified_now
from mobpack.platform.pack_reading import complete
from mobpack_runtime.pack import UnverifiedPack
from mobpack_runtime.team import Team, describe_team
from mobpack_runtime.team.definition import python_tools
from mobpack_runtime.team.definition.diagnostics import Diagnostic, Report
from mobpack_runtime.team.definition.extension import SkillFolder
from mobpack_runtime.team.loading import survey_pack


class Survey(NamedTuple):
    pack: UnverifiedPack  # closed
    team: Team  # incomplete if a diagnostic is an error
    diagnostics: list[Diagnostic]


def survey(reference: Reference) -> Survey:
    report = Report()
    with closing(open_unverified_now(reference)) as pack:
        return Survey(pack, complete(survey_pack(pack, report)), report.diagnostics)


def power_uses(team: Team) -> dict[str, list[str]]:
    return python_tools.power_uses(team.definition, team.extension)


def _skill_folders(team: Team) -> list[dict[str, Any]]:
    roles: dict[SkillFolder, list[str]] = {folder: [] for folder in team.extension.skills.values()}
    for role, profile in team.definition.profiles.items():
        keys = team.extension.skills.keys() & profile.skills
        for folder in {team.extension.skills[key] for key in keys}:
            roles[folder].append(role)
    return [msgspec.structs.asdict(folder) | {"profiles": roles[folder]} for folder in roles]


def _confinement(team: Team) -> dict[str, dict[str, Any]]:
    if not team.powers:
        return {}
    from mobpack.confinement.enforcement import enforcement

    return enforcement(team)


def inspect(reference: Reference) -> dict[str, Any]:
    """A pack's team, flows, signatures, powers and files, as `inspect --json` prints them.

    The pack need not be trusted or valid. Raises InputError, or RefusedError if it is damaged.
    """
    pack, team, diagnostics = survey(reference)
    return describe_team(team) | {
        "name": pack.name,
        "version": pack.version,
        "digest": pack.digest,
        "format": pack.format,
        "signers": msgspec.to_builtins(pack.signatures),
        "power_uses": power_uses(team),
        "confinement": _confinement(team),
        "tools": {
            name: msgspec.structs.asdict(tool) for name, tool in team.extension.tools.items()
        },
        "skills": _skill_folders(team),
        "dependencies": list(team.extension.dependencies),
        "locked": msgspec.to_builtins(team.extension.locked),
        "diagnostics": msgspec.to_builtins(diagnostics),
        "files": [
            {"path": path, "size": entry.size, "sha256": entry.sha256}
            for path, entry in sorted(pack.files.items())
        ],
    }

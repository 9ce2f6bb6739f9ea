"""Checks what `mobpack.json` says of skill folders. Only a team that has some imports this."""

from mobpack_runtime.team.definition.diagnostics import Report, quote
from mobpack_runtime.team.definition.extension import Extension
from mobpack_runtime.team.definition.layout import DEFINITION, EXTENSION, canonical_path
from mobpack_runtime.team.definition.types import Definition


def check_skill_folders(definition: Definition, extension: Extension, report: Report) -> None:
    for key, folder in extension.skills.items():
        at = (EXTENSION, "skills", key)
        if key not in definition.skills:
            report.error("missing_skill_ref", at, f"is no skill of {DEFINITION}; remove it")
        if canonical_path(folder.path) != folder.path:
            remedy = "write a relative path with /, and without .."
            report.error("invalid_path", (*at, "path"), f"is not a folder of the team; {remedy}")
    for role, profile in definition.profiles.items():
        paths: dict[str, str] = {}  # by the name that a member knows the skill by
        for number, key in enumerate(profile.skills):
            own = extension.skills.get(key)
            if own and own.name and paths.setdefault(own.name, own.path) != own.path:
                report.error(
                    "invalid_skill",
                    (DEFINITION, "profiles", role, "skills", number),
                    f"{quote(paths[own.name])} is called {quote(own.name)} too; rename one",
                )

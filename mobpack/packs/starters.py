"""New teams from the starters."""

from os import PathLike
from pathlib import Path

import mobpack_templates
from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.layout import DEFINITION, MOB_TOML

STARTERS = ("release-triage", "review-panel", "incident-room")
_STARTERS_FOLDER = Path(mobpack_templates.__file__).with_name("starters")


def init(folder: str | PathLike[str], template: str = STARTERS[0]) -> list[Path]:
    """Write a starter team into `folder`, and return its files.

    Raises InputError, having written nothing, if a team or any of those files is there already.
    """
    if template not in STARTERS:
        raise InputError(
            f"there is no starter {template!r}; choose one of {', '.join(STARTERS)}.",
            code="unknown_template",
        )
    starter, target = _STARTERS_FOLDER / template, Path(folder)
    names = sorted(path.relative_to(starter) for path in starter.rglob("*") if path.is_file())
    files = [target / name for name in names]
    taken = [p for p in (*files, target / MOB_TOML, target / DEFINITION) if _exists(p)]
    taken += [
        p for p in {target, *(file.parent for file in files)} if _exists(p) and not p.is_dir()
    ]
    if taken:
        raise InputError(f"{taken[0]} is there already; choose another folder.", code="exists")
    for name, file in zip(names, files, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((starter / name).read_bytes())
    return files


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()

"""New teams from the starters."""

import json
import os
import re
from pathlib import Path
from unicodedata import normalize

import mobpack_templates
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.packs import MAX_NAME_CHARS
from mobpack_runtime.team.definition.layout import DEFINITION, MOB_TOML, MOBPACK_TOML

STARTERS = ("release-triage", "review-panel", "incident-room", "document-review")
_NOT_IN_A_NAME = r"[\\:\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_STARTERS_FOLDER = Path(mobpack_templates.__file__).with_name("starters")


def init(folder: str | os.PathLike[str], template: str = STARTERS[0]) -> list[Path]:
    """Write a starter team into `folder`, named after it, and return its files.

    Raises InputError, having written nothing, if a team or any of those files is there already.
    """
    if template not in STARTERS:
        raise InputError(
            f"there is no starter {template!r}; choose one of {', '.join(STARTERS)}.",
            code="unknown_template",
        )
    starter = _STARTERS_FOLDER / template
    target = Path(folder)
    # An installer compiles a starter's tools.
    sources = [path for path in starter.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    names = sorted(path.relative_to(starter) for path in sources)
    files = [target / name for name in names]
    taken = [p for p in (*files, target / MOB_TOML, target / DEFINITION) if _exists(p)]
    taken += [
        p for p in {target, *(file.parent for file in files)} if _exists(p) and not p.is_dir()
    ]
    if taken:
        raise InputError(f"{taken[0]} is there already; choose another folder.", code="exists")
    for name, file in zip(names, files, strict=True):
        content = (starter / name).read_bytes()
        if name == Path(MOBPACK_TOML):
            content = content.replace(_name_line(template), _name_line(_team_name(target)))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return files


def _name_line(name: str) -> bytes:
    return f"name = {json.dumps(name, ensure_ascii=False)}".encode()


def _team_name(folder: Path) -> str:
    """The folder's own name, with a hyphen for each character that a pack's name cannot have."""
    from mobpack_runtime.pack import PackError
    from mobpack_runtime.pack.paths import check_identity

    written = normalize("NFC", folder.resolve().name)
    name = re.sub(_NOT_IN_A_NAME, "-", written).strip()[:MAX_NAME_CHARS]
    try:
        check_identity(name, version="1")
    except PackError:  # blank, or reserved
        return "team"
    return name


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()

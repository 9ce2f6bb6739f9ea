"""A case's input files. They lie in its folder or below, so that they travel with it."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from mobpack.platform.atomic import atomic_file
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.names import safe_name

InputPaths = Mapping[str, Sequence[str | PathLike[str]]]


def check_can_keep(files: InputPaths) -> None:
    """Raises InputError."""
    for path in (Path(path) for paths in files.values() for path in paths):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise InputError(
                f"{path} can be read only once, so a case cannot keep it; save it first"
            )


def keep_files(case: Path, files: InputPaths) -> dict[str, list[str]]:
    """Their paths from the case's folder, into which any from elsewhere is copied."""
    return {name: [_kept(case, Path(path)) for path in paths] for name, paths in files.items()}


def _kept(case: Path, path: Path) -> str:
    folder = case.parent.resolve()
    real = path.resolve()
    if real.is_relative_to(folder) and real.parent != folder and real.name == path.name:
        return real.relative_to(folder).as_posix()
    with path.open("rb") as original:
        digest = hashlib.file_digest(original, "sha256").hexdigest()
        relative = f"files/{digest[:12]}/{safe_name(path.name)}"
        original.seek(0)
        with atomic_file(folder / relative, private=True) as copy:
            shutil.copyfileobj(original, copy)
    return relative


def input_paths(case: Path, files: Mapping[str, Sequence[str]]) -> dict[str, list[Path]]:
    """Someone else's case must not read this machine's files. Raises InputError."""
    folder = case.parent.resolve()
    for name, paths in files.items():
        for path in paths:
            if "\0" in path or not (folder / path).resolve().is_relative_to(folder):
                raise InputError(
                    f"{case}: files.{name} names {path!r}, which is outside the case's folder; "
                    "move the file there",
                    code="bad_recording",
                )
    return {name: [folder / path for path in paths] for name, paths in files.items()}

"""Writing a run's files into a folder of the user's. Their names may come from a server."""

import asyncio
import hashlib
import os
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path

from mobpack.platform.atomic import temporary_beside
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.files import OUT, RunFile
from mobpack_runtime.files.names import UniqueNames, check_output_path, safe_name

ReadFile = Callable[[str], AsyncGenerator[bytes, None]]  # by name


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"cannot write {path}: {cause}", code="output_unwritable", path=str(path))


def check_output_folder(folder: Path) -> None:
    """So that a run is not paid for in vain. Raises InputError."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise _unwritable(folder, f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise _unwritable(folder, "permission denied")


def local_names(names: Sequence[str]) -> dict[str, str]:
    """Each as a relative path that every system allows and tells apart. Raises InputError."""

    def needs_change(name: str) -> bool:
        return any(safe_name(part) != part for part in name.split("/"))

    taken: dict[str, UniqueNames] = {}  # by local folder
    local: dict[str, str] = {"": ""}  # a folder's name ends with a slash
    for name in sorted(names, key=needs_change):
        check_output_path(OUT + name)
        above = ""
        *folders, last = name.split("/")
        for part, end in [*((folder, "/") for folder in folders), (last, "")]:
            here = above + part + end
            if here not in local:
                beside = taken.setdefault(local[above], UniqueNames())
                local[here] = local[above] + beside.claim(safe_name(part)) + end
            above = here
    return {name: local[name] for name in names}


async def write_files(
    files: Sequence[RunFile], read: ReadFile, folder: Path, *, overwrite: bool
) -> list[Path]:
    """If one is in the way of another file, none is written. Raises MobpackError."""
    check_output_folder(folder)
    names = local_names([file.name for file in files])
    paths = [folder / names[file.name] for file in files]

    def find_missing() -> list[tuple[RunFile, Path]]:
        pairs = zip(files, paths, strict=True)
        return [pair for pair in pairs if _must_write(*pair, folder, overwrite=overwrite)]

    for file, path in await asyncio.to_thread(find_missing):
        await _write(file, read(file.name), path, overwrite=overwrite)
    return paths


def _must_write(file: RunFile, path: Path, folder: Path, *, overwrite: bool) -> bool:
    with _writing(path):
        place = folder
        for part in path.relative_to(folder).parts:
            place /= part
            if not os.path.lexists(place):
                return True
            if place.is_symlink() or place.resolve().parent != place.parent.resolve():
                raise _unwritable(path, f"{place} is a link, which may lead out of {folder}")
            if not (place.is_file() if place == path else place.is_dir()):
                raise _unwritable(path, f"{place} is in the way")
        if path.stat().st_size == file.size:
            with path.open("rb") as existing:
                if hashlib.file_digest(existing, "sha256").hexdigest() == file.sha256:
                    return False
    if not overwrite:
        raise _exists(path)
    return True


def _exists(path: Path) -> InputError:
    message = f"{path} exists, and differs from the run's file"
    return InputError(message, code="exists", case="output_exists", path=str(path))


async def _write(
    file: RunFile, pieces: AsyncGenerator[bytes, None], path: Path, *, overwrite: bool
) -> None:
    temporary = temporary_beside(path)
    digest = hashlib.sha256()
    try:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("xb") as target:
                async with aclosing(pieces):
                    async for piece in pieces:
                        digest.update(piece)
                        await asyncio.to_thread(target.write, piece)
                        if target.tell() > file.size:
                            break
            if digest.hexdigest() != file.sha256:
                message = f"{file.name} is not as the run listed it; if the run goes on, try again"
                raise MobpackError(message, code="altered")
            if not overwrite and os.path.lexists(path):
                raise _exists(path)
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()

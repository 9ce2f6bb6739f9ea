"""Deno, Pyodide and a pack's wheels: pinned by hash, fetched at their first use, and cached."""

import json
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import msgspec

from mobpack.platform.atomic import write_atomically
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder
from mobpack.platform.programs import Program
from mobpack.tools.python.environments import locked_packages, requirement_lines, scratch_folder
from mobpack.web.cache import content_key, using_cache, write_folder
from mobpack.web.downloads import PYODIDE, PYODIDE_ABI, Downloads
from mobpack_runtime.team import Team


class Installed(NamedTuple):
    use: FolderUse  # close it once nothing runs from there
    deno: Path
    pyodide: Path
    wheels: Path
    lock: dict[str, Any]  # as Pyodide takes it


def install(team: Team, stop: Event) -> Installed:
    """Raises MobpackError."""
    deno = Program.named("deno").fetched(lambda _: None, stop=stop)
    folder = engine_folder()
    if not folder.exists():
        _fetch(folder, stop)
    use = FolderUse(folder)
    try:
        wheels, packages = _wheels(team, use.folder, stop)
    except BaseException:
        use.close()
        raise
    lock = {"info": {"abi_version": PYODIDE_ABI}, "packages": packages}
    return Installed(use, deno, use.folder / "pyodide", wheels, lock)


def engine_folder() -> Path:
    return user_folder("cache") / "python" / f"pyodide-{PYODIDE.version}"


def _fetch(folder: Path, stop: Event) -> None:
    with using_cache():
        files = Downloads(None, lambda _: None, stop).npm(PYODIDE)
    with scratch_folder() as scratch:
        target = Path(scratch, "engine")
        write_folder(target / "pyodide", files)
        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another process was first
                raise


def _wheels(team: Team, engine: Path, stop: Event) -> tuple[Path, dict[str, Any]]:
    """The folder of the team's wheels, and their entries for Pyodide's lock."""
    locked = locked_packages(team, stop)
    folder = engine / "wheels" / content_key(requirement_lines(locked))
    if not locked:
        return folder, {}
    from mobpack.web.tool_wheels import ToolWheels

    listing = folder / "packages.json"
    if not listing.exists():
        with using_cache():
            wheels = ToolWheels(engine / "pyodide", lambda _: None).gather(locked)
        for wheel, data in wheels:
            write_atomically(folder / wheel.file_name, data)
        write_atomically(listing, msgspec.json.encode({each.name: each for each, _ in wheels}))
    packages: dict[str, Any] = json.loads(listing.read_bytes())
    return folder, packages

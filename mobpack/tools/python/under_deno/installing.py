"""Deno, Pyodide and a pack's wheels: pinned by hash, fetched at their first use, and cached."""

import json
import os
import shutil
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import msgspec

from mobpack.confinement.variables import inherited
from mobpack.platform.atomic import write_atomically
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder
from mobpack.tools.python.environments import (
    install_into,
    locked_packages,
    requirement_lines,
    run_installer,
    scratch_folder,
)
from mobpack.web.cache import content_key, using_cache
from mobpack.web.downloads import PYODIDE, PYODIDE_ABI
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.extension import LockedPackage

_VERSION = "2.9.10"
_HASHES = {
    "macosx_10_12_x86_64": "8b3e3cb5d3fa7dd004b70c2762788a90f2084f8c5373b29fc076d505f8d05746",
    "macosx_11_0_arm64": "20287722931cebd2c08783ae781fb798d54a96b8d0d982e732e6aa609ae8a3fb",
    "manylinux_2_27_aarch64": "6dcde5c5c489a82498b476d1ae05e2fab320f87d2f6cad87863576f9927f9007",
    "manylinux_2_27_x86_64": "566703b777f84e58031c46df743d02f98d76ddd25af11081b65ee103599a8dee",
    "win_amd64": "d3adbccdb1e5e33d3ba738f75ae9ad690957dd82da461510a87cee5131042b66",
}
_DENO = LockedPackage("deno", _VERSION, files=_HASHES)
VARIABLES = {"DENO_NO_UPDATE_CHECK": "1", "DENO_TLS_CA_STORE": "system,mozilla", "NO_COLOR": "1"}


class Installed(NamedTuple):
    use: FolderUse  # close it once nothing runs from there
    deno: Path
    pyodide: Path
    wheels: Path
    lock: dict[str, Any]  # as Pyodide takes it


def install(team: Team, stop: Event) -> Installed:
    """Raises MobpackError."""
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
    return Installed(use, _program_in(use.folder), use.folder / "pyodide", wheels, lock)


def engine_folder() -> Path:
    return user_folder("cache") / "python" / f"deno-{_VERSION}-pyodide-{PYODIDE.version}"


def _fetch(folder: Path, stop: Event) -> None:
    """Deno fetches Pyodide, so that this needs no Node.js."""
    name = f"pyodide@{PYODIDE.version}"
    pins = {
        "version": "5",
        "specifiers": {f"npm:{name}": PYODIDE.version},
        "npm": {name: {"integrity": PYODIDE.integrity}},
    }
    with scratch_folder() as scratch:
        target = install_into(scratch, requirement_lines([_DENO]), "Deno", None, stop)
        Path(scratch, "deno.lock").write_text(json.dumps(pins))
        run_installer(
            [_program_in(target), "cache", "--no-config", "--lock=deno.lock", f"npm:{name}"],
            folder=Path(scratch),
            problem="cannot download Pyodide.",
            code="download_failed",
            stop=stop,
            variables=VARIABLES
            | inherited([], ("NPM_CONFIG_",))
            | {"DENO_DIR": str(Path(scratch, "deno"))},
        )
        (script,) = Path(scratch, "deno").rglob("pyodide.mjs")
        shutil.move(script.parent, target / "pyodide")
        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another process was first
                raise


def _program_in(folder: Path) -> Path:
    return folder / "bin" / ("deno.exe" if os.name == "nt" else "deno")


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

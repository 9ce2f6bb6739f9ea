"""The part of a site that only Python tools need. A page fetches it at their first call."""

from collections.abc import Callable
from importlib import resources
from pathlib import Path

import msgspec

from mobpack.tools.python.environments import locked_packages
from mobpack.web import pyodide_build
from mobpack.web.cache import Files
from mobpack.web.downloads import PYODIDE_ABI, Downloads
from mobpack.web.folder import hashed
from mobpack.web.tool_wheels import ToolWheels
from mobpack_runtime.browser.site_file import ToolFiles
from mobpack_runtime.pack_tools.pages import check_fits_a_page, dependencies_key
from mobpack_runtime.team import Team


def tool_files(
    team: Team, interpreter: str, folder: Path | None, progress: Callable[[str], None]
) -> tuple[ToolFiles, Files, list[str]]:
    """What the page is told, the files, and warnings. `interpreter` is Pyodide's place in the site.

    Raises MobpackError.
    """
    check_fits_a_page(team)
    ours = resources.files("mobpack_runtime")
    place, files = hashed(
        "tools",
        {
            "worker.js": (ours / "browser/tools/worker.js").read_bytes(),
            "serving.txt": (ours / "pack_tools/serving.py").read_bytes(),  # some hosts run a .py
            # A tool may import anything, so it gets the library as Pyodide ships it.
            "python_stdlib.zip": Downloads(folder, progress).pyodide()["python_stdlib.zip"],
        },
    )
    wheels = (
        ToolWheels(folder, progress).gather(locked) if (locked := locked_packages(team)) else []
    )
    warnings = pyodide_build.audit({wheel.file_name: data for wheel, data in wheels})
    packages = {}
    for wheel, data in wheels:
        home, placed = hashed("wheel", {wheel.file_name: data})
        packages[wheel.name] = msgspec.to_builtins(wheel) | {"file_name": home + wheel.file_name}
        files |= placed
    described = ToolFiles(place, interpreter, PYODIDE_ABI, dependencies_key(team), packages)
    return described, files, warnings

"""The part of a site that only Python tools need. A page fetches it at their first call."""

from collections.abc import Callable, Collection
from importlib import resources
from pathlib import Path

import msgspec
from msgspec import Struct

from mobpack.tools.python.environments import locked_packages
from mobpack.web import node, pyodide_build
from mobpack.web.cache import Files, cached, content_key
from mobpack.web.downloads import PYODIDE_ABI, Downloads
from mobpack.web.folder import hashed
from mobpack.web.tool_wheels import ToolWheels
from mobpack_runtime.browser.site_file import ToolFiles
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python.pages import check_fits_a_page, dependencies_key

_ADD_BYTECODE = """
import importlib.util, marshal, pathlib, sys, zipfile

exec(pathlib.Path("serving.txt").read_text(), {"__name__": "__main__"})
files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
used = sorted({file.partition(".zip/")[2] for file in files} - {""})
pathlib.Path("output").write_bytes(pathlib.Path("python_stdlib.zip").read_bytes())
header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)  # no source to check
with zipfile.ZipFile("output", "a") as library:
    for path in used:
        code = compile(library.read(path), path, "exec", dont_inherit=True)
        entry = zipfile.ZipInfo(path + "c")
        library.writestr(entry, header + marshal.dumps(code), zipfile.ZIP_DEFLATED)
"""


class ToolPart(Struct):
    described: ToolFiles  # what the page is told
    files: Files
    warnings: list[str]


def _library(pyodide: Files, serving: bytes) -> bytes:
    """A tool may import anything, so it gets the whole library, and bytecode for its start."""
    key = content_key(pyodide, serving, _ADD_BYTECODE)
    job = pyodide | {"serving.txt": serving}
    return cached("tool-library", key, lambda: node.run_script(job, _ADD_BYTECODE))


def tool_files(
    team: Team,
    interpreter: str,
    folder: Path | None,
    progress: Callable[[str], None],
    grants: Collection[str],
) -> ToolPart:
    """`interpreter` is Pyodide's place in the site. Raises MobpackError."""
    check_fits_a_page(team)
    ours = resources.files("mobpack_runtime")
    serving = (ours / "tools/python/serving.py").read_bytes()
    place, files = hashed(
        "tools",
        {
            "worker.js": (ours / "browser/tools/worker.js").read_bytes(),
            "frame.js": (ours / "browser/tools/frame.js").read_bytes(),
            "serving.txt": serving,  # some hosts run a .py
            "python_stdlib.zip": _library(Downloads(folder, progress).pyodide(), serving),
        },
    )
    locked = locked_packages(team)
    wheels = ToolWheels(folder, progress, grants).gather(locked) if locked else []
    warnings = pyodide_build.audit({wheel.file_name: data for wheel, data in wheels})
    packages = {}
    for wheel, data in wheels:
        home, placed = hashed("wheel", {wheel.file_name: data})
        packages[wheel.name] = msgspec.to_builtins(wheel) | {"file_name": home + wheel.file_name}
        files |= placed
    described = ToolFiles(
        folder=place,
        pyodide=interpreter,
        abi=PYODIDE_ABI,
        dependencies=dependencies_key(team),
        packages=packages,
    )
    return ToolPart(described, files, warnings)

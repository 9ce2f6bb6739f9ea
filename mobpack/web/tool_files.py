"""The part of a site that only Python tools need. A page fetches it at their first call."""

import io
import zipfile
from collections.abc import Callable, Collection
from importlib import resources
from pathlib import Path

import msgspec
from msgspec import Struct

from mobpack.tools.python.environments import locked_packages
from mobpack.web import node, pyodide_build
from mobpack.web.bundles import zip_entry
from mobpack.web.cache import Files, cached, content_key, read_folder
from mobpack.web.downloads import PYODIDE_ABI, Downloads
from mobpack.web.folder import hashed
from mobpack.web.tool_wheels import ToolWheels
from mobpack_runtime.browser.site_file import ToolFiles
from mobpack_runtime.limits.web import MAX_SITE_FILE_BYTES
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python import serving
from mobpack_runtime.tools.python.pages import check_fits_a_page, dependencies_key

_ADD_BYTECODE = """
import importlib.util, marshal, pathlib, sys, zipfile

sys.path.append(".")
import mobpack_serving.server

files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
used = sorted({file.partition(".zip/")[2] for file in files} - {""})
pathlib.Path("output").write_bytes(pathlib.Path("python_stdlib.zip").read_bytes())
header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)  # no source to check
with zipfile.ZipFile("output", "a") as library:
    sources = {path: library.read(path) for path in used}
    for file in sorted(pathlib.Path("mobpack_serving").glob("*.py")):
        sources[str(file)] = file.read_bytes()
    for path, source in sources.items():
        code = compile(source, path, "exec", dont_inherit=True)
        entry = zipfile.ZipInfo(path + "c")
        library.writestr(entry, header + marshal.dumps(code), zipfile.ZIP_DEFLATED)
"""


class ToolPart(Struct):
    described: ToolFiles  # what the page is told
    files: Files
    warnings: list[str]


def _library(pyodide: Files) -> bytes:
    """A tool may import anything, so it gets the whole library, and bytecode for its start."""
    sources = read_folder(Path(serving.__file__).parent)
    own = {
        f"mobpack_serving/{name}": data for name, data in sources.items() if name.endswith(".py")
    }
    key = content_key(pyodide, own, _ADD_BYTECODE)
    return cached("tool-library", key, lambda: node.run_script(pyodide | own, _ADD_BYTECODE))


def _zones(downloads: Downloads) -> bytes:
    """The package in which `zoneinfo` looks where the system has no time zones."""
    (files,) = [files for wheel, files in downloads.wheels() if wheel.name == "tzdata"]
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for path, data in sorted(files.items()):
            archive.writestr(zip_entry(path), data, zipfile.ZIP_DEFLATED)
    return zipped.getvalue()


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
    downloads = Downloads(folder, progress)
    place, files = hashed(
        "tools",
        {
            "worker.js": (ours / "browser/tools/worker.js").read_bytes(),
            "frame.js": (ours / "browser/tools/frame.js").read_bytes(),
            "zones.zip": _zones(downloads),
            "python_stdlib.zip": _library(downloads.pyodide()),
        },
    )
    locked = locked_packages(team)
    wheels = ToolWheels(folder, progress, grants).gather(locked) if locked else []
    warnings = pyodide_build.audit({wheel.file_name: data for wheel, data in wheels})
    packages = {}
    parts = {}
    for wheel, data in wheels:
        home, placed = hashed("wheel", {wheel.file_name: data})
        packages[wheel.name] = msgspec.to_builtins(wheel) | {"file_name": home + wheel.file_name}
        if len(data) > MAX_SITE_FILE_BYTES:
            placed = {
                f"{home}{number}.whl": data[start : start + MAX_SITE_FILE_BYTES]
                for number, start in enumerate(range(0, len(data), MAX_SITE_FILE_BYTES))
            }
            parts[home + wheel.file_name] = list(placed)
        files |= placed
    described = ToolFiles(
        folder=place,
        pyodide=interpreter,
        abi=PYODIDE_ABI,
        dependencies=dependencies_key(team),
        packages=packages,
        parts=parts,
    )
    return ToolPart(described, files, warnings)

"""The `pyodide` command of pyodide-build, which checks and builds wheels for WebAssembly."""

import io
import shutil
import sysconfig
import zipfile
from pathlib import Path

from mobpack.confinement.builds import made_in
from mobpack.confinement.policy import Granted
from mobpack.platform.atomic import write_atomically
from mobpack.tools.python.environments import run_installer, scratch_folder
from mobpack.web.cache import Files, cache_folder, cached, content_key
from mobpack.web.downloads import PYODIDE
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.pack_tools import SOURCE_BUILD_SECONDS

_INSTALL = "install it with `uv tool install --python 3.14 pyodide-cli --with pyodide-build`"


def audit(archives: Files) -> list[str]:
    """Check that the site has each library that a binary wheel links to. Returns warnings.

    Raises InputError if one is missing, and MobpackError for a wheel that cannot be read.
    """
    binary = [name for name in archives if name.endswith("_wasm32.whl")]
    if not binary:
        return []
    if (program := _program()) is None:
        return [f"without pyodide-build, {', '.join(binary)} went in unchecked; {_INSTALL}"]
    missing = {name: _outside_libraries(program, name, archives[name]) for name in binary}
    present = {
        path.rpartition("/")[2]
        for data in archives.values()
        for path in zipfile.ZipFile(io.BytesIO(data)).namelist()
    }
    problems = [
        f"{name} needs the library {library}, which no wheel holds"
        for name, libraries in missing.items()
        for library in sorted(libraries - present)
    ]
    if problems:
        raise InputError("; ".join(problems) + ". Pin another version.", code="no_pyodide_wheel")
    return []


def install_cross_environment(label: str) -> None:
    """Raises MobpackError, naming the package `label`."""
    place = cache_folder("xbuildenv")
    _for_source(label, ["xbuildenv", "install", PYODIDE.version, "--path", place], place)


def build(label: str, archive: Path, output: Path, granted: Granted) -> Path:
    """The wheel of a source archive, in `output`. Raises MobpackError."""
    with scratch_folder() as scratch:
        if archive.suffix == ".zip":
            shutil.unpack_archive(archive, Path(scratch, "source"))
        else:
            shutil.unpack_archive(archive, Path(scratch, "source"), filter="data")
        source = next(Path(scratch, "source").iterdir())
        built = Path(scratch, "built")
        place = cache_folder("xbuildenv")
        arguments: list[str | Path] = ["build", source, "--outdir", built]
        _for_source(label, [*arguments, "--xbuildenv-path", place], Path(scratch), granted)
        wheel = made_in(scratch, next(built.glob("*.whl")))
        write_atomically(output / wheel.name, wheel.read_bytes())
    return output / wheel.name


def _for_source(
    label: str, arguments: list[str | Path], folder: Path, builds: Granted | None = None
) -> None:
    problem = f"{label} has source, but no wheel for Pyodide"
    if (program := _program()) is None:
        raise InputError(
            f"{problem}. Building one needs pyodide-build; {_INSTALL}", code="no_pyodide_wheel"
        )
    problem += f". `pyodide {arguments[0]}` failed:"
    run_installer(
        command=[program, *arguments],
        folder=folder,
        problem=problem,
        code="no_pyodide_wheel",
        seconds=SOURCE_BUILD_SECONDS,
        builds=builds,
        read=[cache_folder("xbuildenv")],
    )


def _outside_libraries(program: str, name: str, data: bytes) -> set[str]:
    def show() -> bytes:
        with scratch_folder() as scratch:
            Path(scratch, name).write_bytes(data)
            command = [program, "auditwheel", "show", name]
            problem = f"`pyodide auditwheel` cannot read {name}:"
            return run_installer(command, Path(scratch), problem, "no_pyodide_wheel").encode()

    # As in ldd's output, a library that was found has an arrow after it.
    lines = cached("audits", content_key(data), show).decode().splitlines()
    return {line.strip() for line in lines if line.startswith("\t") and "=>" not in line}


def _program() -> str | None:
    """Beside this Python, as an extra, or anywhere on PATH, since it needs Python 3.12."""
    return shutil.which("pyodide", path=sysconfig.get_path("scripts")) or shutil.which("pyodide")

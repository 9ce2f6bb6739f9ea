"""Which wheels a site gets, from an index and a mirror of Pyodide's distribution on loopback."""

import fcntl
import hashlib
import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from mobpack.web import pyodide_build
from mobpack.web.downloads import PYODIDE
from mobpack.web.tool_wheels import ToolWheels
from mobpack_runtime.errors import MobpackError, RefusedError
from mobpack_runtime.team.definition.extension import LockedPackage
from tests.outside_data import TEST_CACHE
from tests.pythons import find_python
from tests.team.teams import write
from tests.tools.python.helpers import WASM, offered, source_archive, wheel, zipped

NATIVE = "cp311-cp311-manylinux_2_28_x86_64"


@pytest.fixture(scope="session")
def pyodide_bin():
    """pyodide-build, which needs Python 3.12, in an environment of its own."""
    folder = TEST_CACHE / "pyodide-build"
    uv = [find_uv_bin()]
    TEST_CACHE.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin" / "python").exists():
            subprocess.run([*uv, "venv", "--clear", "-p", find_python("3.13"), folder], check=True)
        subprocess.run([*uv, "pip", "install", "-p", folder, "pyodide-build"], check=True)
    return folder / "bin"


@pytest.fixture
def use_program(monkeypatch):
    return lambda path: monkeypatch.setattr(pyodide_build, "_program", lambda: path and str(path))


@pytest.fixture
def gather(tmp_path, index):
    def gather(*locked, distribution=()):
        listing = {"info": {"python": "3.14.2"}, "packages": dict(distribution)}
        folder = write(tmp_path / "pyodide", {"pyodide.mjs": "", "pyodide-lock.json": listing})
        found = ToolWheels(folder, lambda _: None).gather(locked)
        return {entry.file_name: data for entry, data in found}

    return gather


def locked(files, marker=""):
    name, version = next(iter(files)).removesuffix(".tar.gz").split("-")[:2]
    hashes = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
    return LockedPackage(name, version, hashes, marker)


def linking(*libraries):
    """A WebAssembly side module that holds only the list of libraries that it needs."""

    def sized(data):
        return bytes([len(data)]) + data

    needed = bytes([len(libraries)]) + b"".join(sized(name.encode()) for name in libraries)
    section = sized(b"dylink.0") + b"\1" + sized(bytes(4)) + b"\2" + sized(needed)
    return b"\0asm\1\0\0\0\0" + sized(section)


def test_the_wheel_that_fits_best_comes_from_the_index_once(index, gather):
    binary, pure = wheel("fast", "1", tag=WASM), wheel("plain", "2")
    fast = wheel("fast", "1") | binary | wheel("fast", "1", tag=NATIVE)
    index.files |= fast | pure
    elsewhere = locked(wheel("win", "1", tag=NATIVE), "sys_platform != 'emscripten'")
    packages = locked(fast), locked(pure, "python_version >= '3.14'"), elsewhere
    assert gather(*packages) == binary | pure
    index.files.clear()
    assert gather(*packages) == binary | pure


def test_an_index_cannot_swap_a_locked_wheel(index, gather):
    index.files |= wheel("plain", "2", {"plain.py": "altered"})
    with pytest.raises(MobpackError, match=r"(?is)cannot download plain-2.*hash"):
        gather(locked(wheel("plain", "2")))


def test_pyodide_s_own_build_comes_with_its_libraries_and_is_checked(index, gather):
    theirs, library = wheel("geo", "2.0", tag=WASM), {"libgeo-1.zip": zipped({"libgeo.so": b""})}
    distribution = offered(theirs, depends=["libgeo"]) | offered(library, install_dir="dynlib")
    package = locked(wheel("geo", "2.0", tag=NATIVE))
    with pytest.raises(MobpackError, match=r"cannot download geo-2\.0.*MOBPACK_PYODIDE_MIRROR"):
        gather(package, distribution=distribution)
    index.files |= {f"pyodide/{name}": b"altered" for name in theirs}
    with pytest.raises(RefusedError, match="locked hash"):
        gather(package, distribution=distribution)
    index.files |= {f"pyodide/{name}": data for name, data in (theirs | library).items()}
    assert gather(package, distribution=distribution) == theirs | library


def test_binaries_that_link_to_each_other_come_from_one_build(index, gather):
    """As pandas, which the index lacks for Pyodide, and NumPy, which both have."""
    frames = wheel("frames", "3", tag=WASM)
    arrays = wheel("arrays", "2", {"arrays.py": "theirs = True"}, tag=WASM)
    dates = wheel("dates", "9")
    distribution = offered(frames, depends=["arrays", "dates"]) | offered(arrays)
    distribution |= offered(wheel("dates", "8"))
    on_index = wheel("arrays", "2", tag=WASM)
    index.files |= on_index | dates
    index.files |= {f"pyodide/{name}": data for name, data in (frames | arrays).items()}
    others = locked(wheel("frames", "3", tag=NATIVE)), locked(dates)
    assert gather(*others, locked(on_index), distribution=distribution) == frames | arrays | dates
    assert gather(locked(on_index), distribution=distribution) == on_index
    with pytest.raises(MobpackError, match=r'frames was built with arrays 2.*add "arrays==2"'):
        gather(*others, locked(wheel("arrays", "2.1", tag=WASM)), distribution=distribution)


def test_every_package_without_a_wheel_is_named_with_its_remedy(index, gather):
    packages = locked(wheel("torch", "2", tag=NATIVE)), locked(wheel("geo", "3", tag=NATIVE))
    with pytest.raises(MobpackError, match=r'(?s)torch 2 has no wheel.*geo 3.*add "geo==2\.0"'):
        gather(*packages, distribution=offered(wheel("geo", "2.0", tag=WASM)))
    assert not index.requests


def test_auditwheel_finds_a_library_that_no_wheel_holds(pyodide_bin, use_program):
    use_program(pyodide_bin / "pyodide")
    binary = wheel("geo", "1", {"geo/core.so": linking("libgeo.so")}, tag=WASM)
    with pytest.raises(MobpackError, match=r"geo-1-.* needs the library libgeo\.so"):
        pyodide_build.audit(binary)
    assert pyodide_build.audit(binary | {"libgeo.zip": zipped({"libgeo.so": linking()})}) == []
    with pytest.raises(MobpackError, match="cannot read bad-1"):
        pyodide_build.audit(wheel("bad", "1", {"bad.so": b"\x7fELF"}, tag=WASM))


def test_without_pyodide_build_a_binary_wheel_is_reported_and_source_is_refused(
    use_program, gather, tmp_path
):
    use_program(None)
    assert pyodide_build.audit(wheel("plain", "1")) == []
    assert "went in unchecked" in pyodide_build.audit(wheel("fast", "1", tag=WASM))[0]
    with pytest.raises(MobpackError, match=r"old 1 has source, but.*needs pyodide-build"):
        gather(locked(source_archive("old", "1")))


def test_source_is_named_when_there_is_no_cross_build_environment(
    pyodide_bin, use_program, index, gather, tmp_path
):
    use_program(pyodide_bin / "pyodide")
    with pytest.raises(MobpackError, match=r"(?s)old 1 has source, but.*xbuildenv` failed.*404"):
        gather(locked(source_archive("old", "1")))
    assert index.requests == ["/cross-environments.json"]


@pytest.mark.parametrize(
    "native", [{}, wheel("old", "1", tag=NATIVE)], ids=["alone", "with wheels"]
)
def test_a_source_archive_is_given_to_pyodide_build_once(
    use_program, index, gather, tmp_path, native
):
    """A script stands in for `pyodide`, whose compiler is a download of gigabytes."""
    ((name, data),) = wheel("old", "1", tag=WASM).items()
    log, program = tmp_path / "log", tmp_path / "fake"
    program.write_text(f"""#!{sys.executable}
import json, os, sys
if sys.argv[1] == "xbuildenv":
    print(json.dumps(sys.argv[1:]), file=open({str(log)!r}, "a"))
elif os.path.exists({str(log)!r}) or not os.path.isdir(sys.argv[-1]):
    sys.exit("the build is not confined, or lacks the cross-build environment")
if sys.argv[1] == "build" and "pyproject.toml" in os.listdir(sys.argv[2]):
    os.mkdir(output := sys.argv[sys.argv.index("--outdir") + 1])
    open(os.path.join(output, {name!r}), "wb").write({data!r})
""")
    program.chmod(0o755)
    use_program(program)
    index.files |= source_archive("old", "1") | native
    assert gather(locked(index.files)) == gather(locked(index.files)) == {name: data}
    (installing,) = map(json.loads, log.read_text().splitlines())
    assert installing[:3] == ["xbuildenv", "install", PYODIDE.version]

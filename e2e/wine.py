"""Windows' own CPython under Wine, with this tree's mobpack.

A test has the mark `wine` and the fixture `windows`, an `Author` whose commands run there.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from e2e.sites import Author
from e2e.starting import START_SECONDS, started
from tests.outside_data import ROOT, TEST_CACHE

SOURCES = (ROOT, ROOT / "runtime_wasm", ROOT / "signing", ROOT / "templates")
# Python 3.12 calls a function that Wine 8 lacks. Wine has its own C runtime, and nothing needs Tk.
CONDA_PACKAGES = "python=3.11 bzip2 libexpat libffi liblzma libsqlite libzlib openssl vc14_runtime"
FOR_THE_SUITE = ("pytest", "pytest-asyncio", "pytest-timeout", "hypothesis", "zstandard")
# Rust's programs need this library, which Wine 8 lacks. An older function does the same job.
RANDOM_LIBRARY = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"

HOME = TEST_CACHE / "wine"


def wine_program():
    return shutil.which("wine64", path="/usr/lib/wine") or shutil.which("wine")


# Debian's Wine has no preloader to keep free the fixed address of Windows' shared data. When Linux
# happens to put the heap there, a program exits with 1 before it begins. Children inherit this.
WINE = ("setarch", "--addr-no-randomize", wine_program())


def can_be_set_up():
    """Of the package indexes, only conda-forge has a CPython for Windows."""
    return platform.machine() == "x86_64" and bool(wine_program() and shutil.which("micromamba"))


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def _run(*command, env=None):
    subprocess.run(list(map(str, command)), env=env, check=True, stdin=subprocess.DEVNULL)


def _named_for(kind, *recipe):
    return HOME / f"{kind}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


PREFIX = _named_for("prefix", RANDOM_LIBRARY)
PYTHON = _named_for("python", CONDA_PACKAGES, (ROOT / "requirements-dev.txt").read_text())
VARIABLES = {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;kernelbase=n,b",
    "WINEPATH": ";".join(map(windows_path, [PYTHON, PYTHON / "Library/bin"])),
    "PYTHONPATH": ";".join(map(windows_path, SOURCES)),
    "LC_ALL": "C.UTF-8",  # how Wine reads the names of files
    "DISPLAY": "",
}


def _make_prefix():
    _run(*WINE, "winecfg", "-v", "win10", env=os.environ | VARIABLES)
    system = PREFIX / "drive_c/windows/system32"
    if not (library := system / "bcryptprimitives.dll").exists():
        (exports := PREFIX / "random.def").write_text(RANDOM_LIBRARY)
        _run("ld", "-m", "i386pep", "--shared", "--entry=0", "-o", library, exports)
    # Wine 8 cannot reserve placeholders of memory. V8, and so Deno, does without them if one of
    # their functions is missing, so this prefix gets a copy of the library with that one renamed.
    kernel = (system / "kernelbase.dll").read_bytes()
    kernel = kernel.replace(b"\0UnmapViewOfFile2\0", b"\0UnmapViewOfFile1\0")
    (PREFIX / "kernelbase.dll").write_bytes(kernel.replace(b"Wine builtin", b"Wine changed"))
    (PREFIX / "kernelbase.dll").replace(system / "kernelbase.dll")


def install_packages(target, *requirements):
    options = ["--python-platform=x86_64-pc-windows-msvc", "--python-version=3.11", "--no-build"]
    options += ["--constraint", ROOT / "requirements-dev.txt", "--target", target]
    _run(find_uv_bin(), "pip", "install", "--quiet", *options, *requirements)


def _make_python():
    options = ["--platform=win-64", "--override-channels", "--channel=conda-forge", "--no-deps"]
    _run("micromamba", "create", "-qy", "--prefix", PYTHON, *options, *CONDA_PACKAGES.split())
    shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # for Linux; to Windows it is `Lib`
    install_packages(PYTHON / "Lib/site-packages", "--requirements", ROOT / "pyproject.toml")


def _make(folder, make):
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make()
        (folder / "ready").touch()


def set_up():
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        list(pool.map(_make, [PREFIX, PYTHON], [_make_prefix, _make_python]))
        # mobpack reads its own version and licence from its installation.
        (described,) = Path(sysconfig.get_path("purelib")).glob("mobpack-*.dist-info")
        shutil.copytree(
            described, PYTHON / "Lib/site-packages" / described.name, dirs_exist_ok=True
        )


@contextmanager
def _services(log):
    """Wine's services start with its first program, and would keep that one's pipes open."""
    env = os.environ | VARIABLES | {"WINEDEBUG": "-all,err+all"}
    options = {"env": env, "stdout": log, "stderr": log}
    with subprocess.Popen([*WINE, "cmd", "/c", "pause"], stdin=subprocess.PIPE, **options) as first:
        try:
            subprocess.run(
                [*WINE, "cmd", "/c", "exit"],
                stdin=subprocess.DEVNULL,
                check=True,
                timeout=START_SECONDS,
                **options,
            )
            assert first.poll() is None, "the program that keeps Wine running has ended"
            yield
        finally:
            first.kill()


def running_wine():
    set_up()
    return started(_services, failures=(subprocess.SubprocessError, AssertionError))


class WindowsAuthor(Author):
    """Give it paths relative to its folder, or through `windows_path`."""

    python = (*WINE, PYTHON / "python.exe")

    def __init__(self, folder):
        (HOME / "programs").mkdir(exist_ok=True)
        super().__init__(folder, [*self.python, "-m", "mobpack"])
        (self.home / "cache" / "programs").symlink_to(HOME / "programs")

    def start_with(self, arguments, env=None):
        """The keywords with which `subprocess` runs mobpack."""
        options = super().start_with(arguments, env)
        options["env"] |= VARIABLES | {"MOBPACK_HOME": windows_path(self.home)} | (env or {})
        return options | {"stdin": subprocess.DEVNULL, "encoding": "utf-8", "errors": "replace"}

    def run(self, *command, env=None):
        """Run any program of Windows, and give what it printed."""
        options = self.start_with((), env) | {"args": [*WINE, *map(str, command)]}
        done = subprocess.run(**options, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def script(self, source, *arguments, env=None):
        """Run Python, and give what it printed."""
        script = self.write({"script.py": source}) / "script.py"
        return self.run(PYTHON / "python.exe", windows_path(script), *arguments, env=env)

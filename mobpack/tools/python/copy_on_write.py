"""Runs in a child process: gives it its own copy of a shared file before a tool changes it.

Python announces each such change as an audit event. It cannot see into another program, so all
files are copied before one starts. Compiled code is held by the files being read-only. That does
not hold root, for whom they are all copied before such code is loaded. A run's inputs
are shared with the store in the same way, but Python may not change those at all.
"""

import errno
import os
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
# Each of these names a file first. A copy would get the read-only mode of its source.
_CHANGES = {
    "os.chflags",
    "os.chmod",
    "os.chown",
    "os.link",
    "os.removexattr",
    "os.rename",
    "os.setxattr",
    "os.truncate",
    "os.utime",
    "shutil.copymode",
    "shutil.copystat",
}
# For each event that changes a file or a folder, the arguments that name one.
_CHANGED_PATHS = {
    **dict.fromkeys([*_CHANGES, "os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree"], (0,)),
    **dict.fromkeys(["os.link", "os.symlink", "shutil.copymode", "shutil.copystat"], (1,)),
    "os.rename": (0, 1),
}
_PROGRAMS = {"os.exec", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
_CHUNK_BYTES = 1 << 20


class CopyOnWrite:
    def __init__(self, shared: Path, packages: str | None) -> None:
        self._workspace = Path.cwd()
        self._packages = packages
        self._is_root = os.geteuid() == 0
        self._inputs = self._workspace / "in"
        files = [*shared.rglob("*"), *self._inputs.rglob("*")]
        self._shared = {_identity(file) for file in files if file.is_file()}
        self._has_copied_all = False
        self._copying = threading.RLock()
        self._own_work = threading.local()

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if getattr(self._own_work, "is_under_way", False):
            return
        for position in _CHANGED_PATHS.get(event, ()):
            self._refuse_input(arguments[position])
        if event == "open":
            if arguments[2] & _WRITING:
                self._refuse_input(arguments[0])
                self._copy(arguments[0])
        elif event in _CHANGES:
            self._copy(arguments[0])
        elif event == "sqlite3.connect":
            self._copy(_database_to_write(os.fsdecode(arguments[0])))
        elif event in _PROGRAMS or (self._is_root and self._loads_compiled_code(event, arguments)):
            self._copy_all()

    def _refuse_input(self, path: Any) -> None:
        if not isinstance(path, int):
            file = Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100 (not to follow links)
            if file.is_relative_to(self._inputs):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    def _loads_compiled_code(self, event: str, arguments: tuple[Any, ...]) -> bool:
        if event == "import":  # which names a file only for an extension module
            return bool(self._packages) and str(arguments[1]).startswith(str(self._packages))
        return event == "ctypes.dlopen"

    def _copy_all(self) -> None:
        if not self._has_copied_all:
            for file in list(self._workspace.rglob("*")):
                self._copy(file)
            self._has_copied_all = True

    def _is_shared(self, path: Any) -> bool:
        with suppress(OSError, ValueError):
            return not isinstance(path, int) and _identity(path) in self._shared
        return False

    def _copy(self, path: Any) -> None:
        with self._copying:  # another thread may be copying it too
            if self._is_shared(path):
                self._replace(Path(os.fsdecode(path)).resolve())

    def _replace(self, file: Path) -> None:
        self._own_work.is_under_way = True
        try:
            with (
                file.open("rb") as source,
                tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as copy,
            ):
                while chunk := source.read(_CHUNK_BYTES):
                    copy.write(chunk)
                os.fchmod(copy.fileno(), file.stat().st_mode | 0o200)
            Path(copy.name).replace(file)
        finally:
            self._own_work.is_under_way = False


def _identity(path: Any) -> tuple[int, int]:
    status = os.stat(path)  # noqa: PTH116 (it may be bytes)
    return status.st_dev, status.st_ino


def _database_to_write(name: str) -> str:
    """The file that SQLite may write to if it is given this name or URI."""
    if not name.startswith("file:"):
        return name
    from urllib.parse import parse_qsl, unquote, urlsplit

    address = urlsplit(name)
    is_read_only = {("mode", "ro"), ("immutable", "1")} & set(parse_qsl(address.query))
    return "" if is_read_only else unquote(address.path)


def install(shared: Path, packages: str | None) -> None:
    sys.addaudithook(CopyOnWrite(shared, packages).__call__)

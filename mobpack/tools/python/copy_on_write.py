"""Runs in a child process: gives the mob its own copy of a shared file before a tool changes it.

Python announces each such change as an audit event. It cannot see into another program, so all
files are copied before one starts. Compiled code is held by the files being read-only. That does
not hold root, for whom they are all copied before such code is loaded.
"""

import fcntl
import os
import sys
import tempfile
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
_PROGRAMS = {"os.exec", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
_CHUNK_BYTES = 1 << 20


class CopyOnWrite:
    def __init__(self, shared: Path, packages: str | None) -> None:
        self._workspace = Path.cwd()
        self._packages = packages
        self._is_root = os.geteuid() == 0
        self._shared = {_identity(file) for file in shared.rglob("*") if file.is_file()}
        self._has_copied_all = False

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITING:
                self._copy(arguments[0])
        elif event in _CHANGES:
            self._copy(arguments[0])
        elif event == "sqlite3.connect":
            self._copy(_database_to_write(os.fsdecode(arguments[0])))
        elif event in _PROGRAMS or (self._is_root and self._loads_compiled_code(event, arguments)):
            self._copy_all()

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
        if not self._is_shared(path):
            return
        file = Path(os.fsdecode(path)).resolve()
        with file.open("rb") as source:
            fcntl.flock(source, fcntl.LOCK_EX)  # the mob's other processes may be copying it too
            if not self._is_shared(file):
                return
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as copy:
                while chunk := source.read(_CHUNK_BYTES):
                    copy.write(chunk)
                os.fchmod(copy.fileno(), file.stat().st_mode | 0o200)
            Path(copy.name).replace(file)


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

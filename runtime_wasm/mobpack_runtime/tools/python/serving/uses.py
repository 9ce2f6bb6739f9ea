"""How a call used files, as far as Python's audit events tell.

Which files changed is found by looking. This says only whether a change built on what was there.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

ChangeKind = Literal["replaced", "appended", "edited"]

_WRITING = os.O_WRONLY | os.O_RDWR
_MAY_WRITE = frozenset(
    {"os.mkdir", "os.symlink", "os.link", "sqlite3.connect"}
    | {"os.fork", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
)


class FileUses:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._outputs = f"{root / 'out'}{os.sep}"
        self._kinds: dict[str, ChangeKind] = {}  # by full path
        self.has_written = False  # anywhere, so temporary files too

    def forget(self) -> None:
        self._kinds.clear()
        self.has_written = False

    def kind_of(self, path: str) -> ChangeKind:
        return self._kinds.get(str(self._root / path), "edited")

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if not isinstance(path, int) and path != os.devnull:
                self.has_written |= bool(flags & _WRITING)
                self._note(path, _kind_of_opening(flags), is_reading=not flags & _WRITING)
        elif event == "os.rename":
            self.has_written = True
            self._note(arguments[0], "edited")
            self._note(arguments[1], "replaced")
        elif event == "os.truncate" and not isinstance(arguments[0], int):
            self._note(arguments[0], "edited")
        elif event in _MAY_WRITE:
            self.has_written = True

    def _note(self, path: Any, kind: ChangeKind, *, is_reading: bool = False) -> None:
        with suppress(OSError, TypeError, ValueError):  # the tool's own call raises that
            full = os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (`resolve` reads the disk)
            if full.startswith(self._outputs):
                first = self._kinds.setdefault(full, kind)
                if first not in (kind, "replaced") and not is_reading:
                    self._kinds[full] = "edited"


def _kind_of_opening(flags: int) -> ChangeKind:
    if flags & os.O_TRUNC:
        return "replaced"
    return "appended" if flags & os.O_APPEND and flags & os.O_WRONLY else "edited"

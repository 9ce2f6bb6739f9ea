"""Waiting for a store that another process has locked, without blocking the event loop."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits import runs as limits

_FIRST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.05
_WRITE_LOCK_BYTE = 120  # of the `-shm` file; see https://sqlite.org/walformat.html


class Patience:
    """One wait. It counts its own pauses, so time that this process spends suspended is free."""

    def __init__(self, path: Path, purpose: str, is_compacting: Callable[[], bool]) -> None:
        self._path = path
        self._purpose = purpose
        self._is_compacting = is_compacting
        self._waited = 0.0
        self._has_told = False

    async def pause(self) -> None:
        """Call this between two tries. Raises StoreError once it has waited long enough."""
        if self._waited >= limits.STORE_NOTICE_SECONDS and not self._has_told:
            self._has_told = True
            logging.getLogger("mobpack").warning(
                "waiting to %s %s: %s", self._purpose, self._path, _cause(self._path)
            )
        if self._has_run_out():
            raise StoreError(
                f"cannot {self._purpose} {self._path} after {self._waited:.0f} s: "
                f"{_cause(self._path)}. What was recorded is safe",
                code="store_busy",
            )
        seconds = min(_FIRST_PAUSE_SECONDS + self._waited / 4, _LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(seconds)
        self._waited += seconds

    def _has_run_out(self) -> bool:
        if self._waited < limits.STORE_BUSY_SECONDS:
            return False
        return self._waited >= limits.STORE_COMPACT_SECONDS or not self._is_compacting()


def _cause(path: Path) -> str:
    import psutil

    if (pid := _writer_of(path)) is not None:
        with suppress(psutil.Error):
            if psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                return f"it is locked by process {pid}, which is stopped; continue or end that one"
            return f"it is locked by process {pid}"
    return "it is locked by another process, which may be stopped"


def _writer_of(path: Path) -> int | None:
    """Linux lists the locks. Asking the file itself would drop this process's own."""
    with suppress(OSError):
        inode = Path(f"{path.resolve()}-shm").stat().st_ino
        for line in Path("/proc/locks").read_text().splitlines():
            *_, access, pid, file, first, _ = line.split()
            if access == "WRITE" and file.endswith(f":{inode}") and int(first) == _WRITE_LOCK_BYTE:
                return int(pid) if int(pid) > 0 else None  # else it is in another container
    return None

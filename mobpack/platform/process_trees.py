"""Ending a child process with all that it has started, on every system."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

if sys.platform == "win32":
    from mobpack.platform.windows_jobs import resume_in_a_job

    _CREATE_SUSPENDED = 0x4  # so that it starts nothing before it is in its job

    # Keywords for `subprocess`. A process that is apart does not get the terminal's Ctrl-C.
    ATTACHED: dict[str, Any] = {"creationflags": _CREATE_SUSPENDED}
    APART: dict[str, Any] = {
        "creationflags": _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
    }

    class ProcessTree:
        """Every process that is started `ATTACHED` or `APART` needs one, to run at all."""

        def __init__(self, pid: int) -> None:
            """Raises OSError, having killed the process."""
            try:
                self._end: Callable[[], object] | None = resume_in_a_job(pid)
            except OSError:
                os.kill(pid, signal.SIGTERM)
                raise

        def kill_group(self) -> None:
            """The system does this too, if mobpack is killed."""
            if self._end is not None:
                self._end()
                self._end = None

        def kill_all(self, *, has_exited: bool) -> None:
            self.kill_group()

else:
    ATTACHED: dict[str, Any] = {}
    APART: dict[str, Any] = {"start_new_session": True}

    class ProcessTree:
        def __init__(self, pid: int) -> None:
            self._pid = pid

        def kill_group(self) -> None:
            """Quick, for a process that is apart. It misses those that have left the group."""
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)

        def kill_all(self, *, has_exited: bool) -> None:
            """Its descendants, and the orphans in its session. `timeout` leaves its group."""
            import psutil

            doomed: list[psutil.Process] = []
            if not has_exited:
                with suppress(psutil.Error):
                    root = psutil.Process(self._pid)
                    doomed += [root, *root.children(recursive=True)]
            self.kill_group()
            for pid in psutil.pids():
                with suppress(OSError, psutil.Error):
                    if os.getsid(pid) == self._pid:
                        doomed.append(psutil.Process(pid))
            for process in doomed:
                with suppress(psutil.Error):
                    process.kill()

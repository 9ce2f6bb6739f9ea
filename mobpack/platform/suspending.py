"""Keeps Ctrl-Z from stopping this process while it holds what other processes wait for."""

import os
import signal
import sys
import threading


class _NotSuspended:
    """A Ctrl-Z that comes during the block takes effect at its end. Any thread may use it.

    Masking the signal would cost two system calls for each block, and hold only for one thread.
    """

    def __init__(self) -> None:
        self._blocks: list[None] = []  # a list, since threads cannot share `+= 1`
        self._is_due = False

    def install(self) -> None:
        """A program's own handler stays."""
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            return
        if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
            signal.signal(signal.SIGTSTP, self._suspend)

    def __enter__(self) -> None:
        self._blocks.append(None)

    def __exit__(self, *_: object) -> None:
        self._blocks.pop()
        if self._is_due and not self._blocks:
            os.kill(os.getpid(), signal.SIGTSTP)

    def _suspend(self, number: int, _: object) -> None:
        self._is_due = True
        if self._blocks:
            return
        self._is_due = False
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)  # returns once the process is continued
        signal.signal(number, self._suspend)


not_suspended = _NotSuspended()

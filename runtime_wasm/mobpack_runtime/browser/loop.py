"""asyncio's own loop, driven by the browser's.

Pyodide's loop makes a browser task, with a new proxy, for every callback, and never drops a
cancelled timer. This one runs callbacks in batches and in the same order as on CPython.
"""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

from mobpack_runtime.limits.web import LOOP_SLICE_SECONDS

_LONGEST_SLEEP_SECONDS = 3600.0  # setTimeout overflows after 24 days


class _NoSockets:
    def select(self, timeout: float | None) -> tuple[()]:
        return ()


class WorkerLoop(asyncio.BaseEventLoop):
    """`wake_in(seconds)` asks the host to call `run_slice` then, instead of at an earlier wish."""

    _ready: Any
    _scheduled: list[asyncio.TimerHandle]
    _run_once: Callable[[], None]
    _asyncgen_firstiter_hook: Any
    _asyncgen_finalizer_hook: Any

    def __init__(self, wake_in: Callable[[float], None]) -> None:
        super().__init__()
        self._selector = _NoSockets()
        self._clock_resolution = 0.001  # browsers blur their clocks
        self._wake_in = wake_in
        self._awake = False

    def install(self) -> None:
        """Be the running loop for good, since calls from JS arrive between slices."""
        asyncio._set_running_loop(self)
        sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)

    def run_slice(self) -> None:
        self._awake = True
        end = self.time() + LOOP_SLICE_SECONDS
        self._run_once()
        while self._ready and self.time() < end:
            self._run_once()
        if self._ready:
            self._wake_in(0)
            return
        self._awake = False
        if self._scheduled:
            self._wake_in(min(self._scheduled[0].when() - self.time(), _LONGEST_SLEEP_SECONDS))

    def call_soon(  # type: ignore[override]
        self, callback: Any, *args: Any, context: Any = None
    ) -> asyncio.Handle:
        if not self._awake:
            self._write_to_self()
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append(handle)
        return handle

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        self._write_to_self()
        return super().call_at(when, callback, *args, context=context)

    def _write_to_self(self) -> None:
        if not self._awake:
            self._awake = True
            self._wake_in(0)

    def _process_events(self, events: object) -> None:
        pass

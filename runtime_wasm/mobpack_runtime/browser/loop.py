"""Pyodide's event loop, made to run callbacks in batches.

By itself it makes a browser task, with a new proxy, for every callback, and never drops a
cancelled timer. Here an `Agenda` holds the callbacks, and the worker runs it in slices.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from pyodide.webloop import WebLoop

from mobpack_runtime.browser.agenda import Agenda, Handle, TimerHandle

T = TypeVar("T")

_LONGEST_SLEEP_SECONDS = 3600.0  # setTimeout overflows after 24 days


class WorkerLoop(WebLoop):  # type: ignore[misc]
    """`wake_in(seconds)` asks the host to run a slice then, in place of any earlier request."""

    def __init__(self, wake_in: Callable[[float], None]) -> None:
        super().__init__()
        self._wake_in = wake_in
        self._has_started = False
        self.agenda = Agenda(
            clock=self.time, wake_at=self.wake_at, on_error=self.call_exception_handler
        )

    def wake_at(self, when: float) -> None:
        if self._has_started:
            self._wake_in(max(0, min(when - self.time(), _LONGEST_SLEEP_SECONDS)))
        else:
            # When Pyodide runs a loop's callback, it makes that the running loop from then on.
            self._has_started = True
            super().call_later(0, self.agenda.run_slice)

    def call_soon(
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> Handle:
        return self.agenda.add(Handle(callback, args, context))

    def call_at(
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> TimerHandle:
        return self.agenda.add_timer(TimerHandle(when, callback, args, context))

    def call_later(
        self,
        delay: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> TimerHandle:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    # Pyodide's own futures and tasks cost a further callback each, and act as promises, which no
    # script here needs.

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def create_task(self, coro: Coroutine[Any, Any, T], **options: Any) -> "asyncio.Task[T]":
        return asyncio.Task(coro, loop=self, **options)

"""A function that waits has two forms, `name` and `name_async`. Each is made from the other."""

import asyncio
import contextvars
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_ASYNC = "_async"


def plain_form(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """It lives in the module of `function`."""

    @functools.wraps(function)
    def plain(*args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(function(*args, **kwargs))

    plain.__name__ = plain.__qualname__ = function.__name__.removesuffix(_ASYNC)
    return plain


def async_form(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """It runs `function` on a thread."""

    @functools.wraps(function)
    async def awaitable(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    awaitable.__name__ = awaitable.__qualname__ = function.__name__ + _ASYNC
    return awaitable


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, which also works where a loop is running, as in a notebook."""
    return _run_on_a_thread(work) if _is_in_a_loop() else asyncio.run(work)


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_on_a_thread(work: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work, context=contextvars.copy_context())

    async def outcome() -> T:
        return await task

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(outcome())

    with ThreadPoolExecutor(max_workers=1, thread_name_prefix="mobpack") as thread:
        try:
            return thread.submit(run).result()
        finally:
            # After an interrupt the work must let go of its locks before the caller goes on.
            with suppress(RuntimeError):  # it has ended, and its loop is closed
                loop.call_soon_threadsafe(task.cancel)

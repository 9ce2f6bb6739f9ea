"""Tasks that nobody awaits."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from mobpack_runtime.errors import MobpackError

T = TypeVar("T")


class BackgroundTasks:
    """Keeps tasks alive until they end, and ends those that are left.

    A MobpackError that nobody awaits is dropped, because what it left undone shows in the state.
    Any other error goes to the loop's handler.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def wait(self) -> None:
        """Wait for the tasks that have been started, other than the caller's own."""
        if others := self._tasks - {asyncio.current_task()}:
            await asyncio.wait(others)

    async def cancel(self) -> None:
        """End every task but the caller's own, and wait until they have gone."""
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        await self.wait()

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error is not None and not isinstance(error, MobpackError):
            context = {"message": "a background task failed", "exception": error, "task": task}
            task.get_loop().call_exception_handler(context)

"""A mob and the mobs that its agents create: what is open in any of them, and waiting on that."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mobpack_runtime.state.log import MobLog


class Family:
    def __init__(self) -> None:
        self.logs: list[MobLog] = []  # the root's comes first
        self.calls_outside_turns = 0  # what steps are doing by themselves, such as a tool call
        self.arrivals = 0  # requests whose files are on their way into the mob
        self._on_quiet: dict[str, Callable[[], None]] = {}
        self._next_change: asyncio.Event | None = None

    def has_work(self) -> bool:
        """Whether a run or any work is unfinished."""
        return any(log.state.runs or log.state.open_work for log in self.logs)

    @contextmanager
    def staying_open(self) -> Iterator[None]:
        self.arrivals += 1
        try:
            yield
        finally:
            self.arrivals -= 1

    def is_quiet(self, budget: str) -> bool:
        for log in self.logs:  # noqa: SIM110 - asked after every turn, and `any` is slower
            if budget in log.state.open_work:
                return False
        return True

    def watch_quiet(self, budget: str, on_quiet: Callable[[], None]) -> None:
        """Call `on_quiet` whenever the last open work on the budget ends."""
        self._on_quiet[budget] = on_quiet

    def unwatch_quiet(self, budget: str) -> None:
        del self._on_quiet[budget]

    def work_ended(self, budget: str) -> None:
        if budget in self._on_quiet and self.is_quiet(budget):
            self._on_quiet[budget]()
        if self._next_change is not None:
            self.changed()

    def changed(self) -> None:
        """Work or a run has ended, a turn has begun to wait, or a mob has stopped."""
        if self._next_change is not None:
            self._next_change.set()
            self._next_change = None

    async def wait_until(self, holds: Callable[[], object]) -> None:
        while not holds():
            if self._next_change is None:
                self._next_change = asyncio.Event()
            await self._next_change.wait()

"""Another process cannot write to a mob that is driven here, so it asks through the store."""

import asyncio
from collections.abc import Callable

from mobpack_runtime.limits.runs import POLL_SECONDS
from mobpack_runtime.ports import Store
from mobpack_runtime.state.summaries import CANCEL_PREFIX
from mobpack_runtime.tasks import BackgroundTasks


class CancelRequests:
    """One look at the store serves all the runs under way, however many there are."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._obey: dict[str, Callable[[str], None]] = {}  # by run
        self._poll: asyncio.TimerHandle | None = None
        self.looking = BackgroundTasks()

    def watch(self, run_id: str, obey: Callable[[str], None]) -> None:
        self._obey[run_id] = obey
        if self._poll is None:
            self._plan_poll()

    def unwatch(self, run_id: str) -> None:
        self._obey.pop(run_id, None)
        if self._poll is not None and not self._obey:
            self._poll.cancel()
            self._poll = None

    def _plan_poll(self) -> None:
        self._poll = asyncio.get_running_loop().call_later(POLL_SECONDS, self._begin_look)

    def _begin_look(self) -> None:
        self._plan_poll()
        if not self.looking:
            self.looking.start(self._look())

    async def _look(self) -> None:
        for key, _ in await self._store.scan(CANCEL_PREFIX):
            run_id = key.removeprefix(CANCEL_PREFIX)
            if obey := self._obey.get(run_id):
                obey(run_id)

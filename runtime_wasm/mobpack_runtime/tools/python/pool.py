"""Each mob's runners, under one cap for all the mobs of an event loop."""

import asyncio
from contextlib import suppress
from weakref import WeakKeyDictionary

from mobpack_runtime.files import IN
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.tools.python.runners import Inputs, Need, Platform, Runner, Scope


class _Places:
    """A runner needs a place. The pool with the fewest runners gets the next, and then the pool
    that has waited longest. A call holds one place and waits for no other, so none can deadlock.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: dict[Pool, None] = {}
        self.idle: dict[Runner, Pool] = {}  # the oldest first

    def claim(self, pool: "Pool") -> bool:
        """If this fails, the pool is woken when it is worth trying again, until it withdraws."""
        self._waiting[pool] = None
        if self._next() is not pool:
            return False
        if not self._free and self.idle:
            runner, owner = next(iter(self.idle.items()))
            owner.drop(runner)
        if not self._free:
            return False
        self._free -= 1
        return True

    def withdraw(self, pool: "Pool") -> None:
        if pool in self._waiting:
            del self._waiting[pool]
            self.wake_next()

    def release(self) -> None:
        self._free += 1
        self.wake_next()

    def must_give_way(self, pool: "Pool") -> bool:
        """Whether a pool is to give up a runner that has ended a call, even if it has more."""
        waiter = self._next()
        if waiter is None or self._free:
            return False
        return waiter.size == 0 or waiter.size < pool.size - 1

    def wake_next(self) -> None:
        if (waiter := self._next()) is not None:
            waiter.changed.set()

    def _next(self) -> "Pool | None":
        return min(self._waiting, key=lambda pool: pool.size, default=None)


_places: WeakKeyDictionary[asyncio.AbstractEventLoop, _Places] = WeakKeyDictionary()


class Pool:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._loop = asyncio.get_running_loop()
        self._places = _places.setdefault(self._loop, _Places(platform.max_runners_overall))
        self._runners: dict[Runner, Scope] = {}
        self._idle: dict[Runner, asyncio.TimerHandle] = {}
        self._is_starting = False
        self._queue = asyncio.Lock()
        self.changed = asyncio.Event()

    @property
    def size(self) -> int:
        return len(self._runners) + self._is_starting

    async def take(self, need: Need) -> Runner:
        """The caller puts it back or drops it. Raises MobpackError."""
        async with self._queue:
            try:
                runner = await self._idle_runner_or_place(need)
            finally:
                self._places.withdraw(self)
        return runner or await self._start(need)

    async def close(self) -> None:
        for runner in list(self._runners):
            self.drop(runner)
        await self._platform.close()

    def drop(self, runner: Runner) -> None:
        runner.end("the mob has stopped")
        self._end_idling(runner)
        if runner in self._runners:
            del self._runners[runner]
            self._places.release()
        self.changed.set()

    def put_back(self, runner: Runner) -> None:
        if runner.ended is not None or self._places.must_give_way(self):
            self.drop(runner)
            return
        self._idle[runner] = self._loop.call_later(limits.IDLE_SECONDS, self.drop, runner)
        self._places.idle[runner] = self
        self.changed.set()  # first, so that a call of this mob gets it before another mob does
        self._places.wake_next()

    def _end_idling(self, runner: Runner) -> None:
        if timer := self._idle.pop(runner, None):
            timer.cancel()
            del self._places.idle[runner]

    def _fits(self, runner: Runner, need: Need) -> bool:
        is_free = runner.run is None and need.with_inputs is None
        return self._runners[runner] == need.scope and (is_free or runner.run == need.run)

    def _take_idle(self, need: Need) -> Runner | None:
        for runner in reversed([*self._idle]):  # the newest, so that spare ones expire
            if runner.ended is not None:
                self.drop(runner)
            elif self._fits(runner, need):
                self._end_idling(runner)
                return runner
        if self._idle and self.size >= self._platform.max_runners:
            self.drop(next(iter(self._idle)))  # to make room for one that fits
        return None

    async def _idle_runner_or_place(self, need: Need) -> Runner | None:
        """Grows one runner at a time, and only while none comes free: most calls are quick."""
        is_patient = True
        while (runner := self._take_idle(need)) is None:
            may_grow = not self._is_starting and self.size < self._platform.max_runners
            patience = None
            if may_grow and is_patient and any(self._fits(each, need) for each in self._runners):
                patience = limits.PATIENCE_SECONDS
            elif may_grow and self._places.claim(self):
                return None
            self.changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self.changed.wait()
            is_patient = is_patient and self.changed.is_set()
        return runner

    async def _start(self, need: Need) -> Runner:
        self._is_starting = True
        try:
            inputs = None
            if (files := need.with_inputs) is not None:
                table = await files.table()
                inputs = Inputs({path: table[path] for path in table if path.startswith(IN)}, files)
            runner = await self._platform.start(need.scope, inputs)
        except BaseException:
            self._places.release()
            raise
        finally:
            self._is_starting = False
            self.changed.set()
        if inputs is not None:
            runner.run = need.run
            runner.shown = dict(inputs.table)
        self._runners[runner] = need.scope
        return runner

"""An event loop whose clock stands still while there is anything to do, and then jumps to the next
timer. On it, `asyncio.sleep` costs nothing and every timeout is exact.
"""

import asyncio
import functools
import selectors
import time
from collections.abc import Callable
from typing import NamedTuple

START = 1_893_456_000  # what `wall_clock` shows at first: 2030-01-01T00:00:00Z
_PATIENCE_SECONDS = 60  # real ones, for an answer from outside the loop


class _Waiter(NamedTuple):
    condition: Callable[[], object]
    met: asyncio.Future


class VirtualClock:
    """A loop that has this as its `clock` calls `idle` whenever it has nothing to run."""

    def __init__(self):
        self.now = 0.0
        self._waiters = []

    async def idle_with(self, condition):
        """Wait until the loop is idle and `condition()` holds."""
        waiter = _Waiter(condition, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        try:
            await waiter.met
        finally:
            self._waiters.remove(waiter)

    def idle(self, seconds_to_next_timer):
        if any(_wake_if_met(waiter) for waiter in self._waiters):
            return
        if seconds_to_next_timer is None:
            raise RuntimeError("every task is waiting, and nothing can wake one")
        self.now += seconds_to_next_timer


def _wake_if_met(waiter):
    try:
        if waiter.condition():
            waiter.met.set_result(None)
    except Exception as error:
        waiter.met.set_exception(error)
    return waiter.met.done()


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self, clock, expected):
        super().__init__()
        self._clock = clock
        self._expected = expected

    def select(self, timeout=None):
        ready = super().select(0)
        if ready or timeout == 0:
            return ready
        if self._expected:
            ready = super().select(_PATIENCE_SECONDS)
            assert ready, f"still waiting for {self._expected}"
            return ready
        self._clock.idle(timeout)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """The loop is not idle while `expected` holds anything.

    That set is for what a thread or a socket has yet to deliver. The loop adds the jobs of its
    executor, and a test adds whatever else it waits for.
    """

    def __init__(self):
        self.clock = VirtualClock()
        self.expected = set()
        super().__init__(_JumpingSelector(self.clock, self.expected))
        self._clock_resolution = 1e-9  # Windows' 16 ms would run timers before their time

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, func, *args):
        job = super().run_in_executor(executor, func, *args)
        self.expected.add(job)
        job.add_done_callback(self.expected.discard)
        return job

    async def shutdown_default_executor(self, *_):
        self.expected.add("the executor's threads")
        await super().shutdown_default_executor()

    def suspend(self, seconds):
        """Let time pass in which nothing runs, as after Ctrl-Z."""
        self.clock.now += seconds


def run_on_virtual_time(work):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(work)


def on_virtual_time(test):
    """Runs an async test on a `VirtualLoop`, whose clock starts at 0."""

    @functools.wraps(test)
    def run(*arguments, **named):
        run_on_virtual_time(test(*arguments, **named))

    return run


def is_virtual():
    return hasattr(asyncio.get_running_loop(), "clock")


def now():
    return asyncio.get_running_loop().time()


def wall_clock():
    """A `clock` for a runtime, which keeps step with the running loop."""
    if not is_virtual():
        return time.time
    loop = asyncio.get_running_loop()
    return lambda: START + loop.time()


async def settle():
    """Wait until the loop has nothing left to do. No time passes."""
    assert is_virtual(), "only a test on virtual time can tell that"
    await asyncio.get_running_loop().clock.idle_with(lambda: True)


async def pass_time(seconds):
    """Move the clock on, and let all happen that is due by then."""
    assert is_virtual(), "only a test on virtual time can move the clock"
    await asyncio.sleep(seconds)
    await settle()


async def next_pass():
    """Let each task that is ready take one step."""
    await asyncio.sleep(0)


def suspend(seconds, *, after=0):
    loop = asyncio.get_running_loop()
    loop.call_later(after, loop.suspend, seconds)

"""An event loop whose clock jumps to the next timer, for tests that use no socket or thread."""

import asyncio
import functools
import selectors


class _JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("every task is waiting, and nothing can wake one")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def suspend(self, seconds):
        """Let time pass in which nothing runs, as after Ctrl-Z."""
        self._clock.now += seconds


def on_virtual_time(test):
    """Runs an async test on a `VirtualLoop`, whose clock starts at 0."""

    @functools.wraps(test)
    def run(*arguments, **named):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(test(*arguments, **named))

    return run


def now():
    return asyncio.get_running_loop().time()


def suspend(seconds, *, after=0):
    loop = asyncio.get_running_loop()
    loop.call_later(after, loop.suspend, seconds)

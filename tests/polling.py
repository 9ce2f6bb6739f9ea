"""Waits for what another process or thread does, where it gives no signal to wait on."""

import asyncio
import time
from inspect import isawaitable

_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = 0.01


def wait_until(condition, seconds=_PATIENCE_SECONDS):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(_PAUSE_SECONDS)
    return value


async def poll_until(condition, seconds=_PATIENCE_SECONDS):
    """As `wait_until`, while the loop runs. `condition` may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if isawaitable(value):
                value = await value
            if value:
                return value
            await asyncio.sleep(_PAUSE_SECONDS)

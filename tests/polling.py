"""Waits for what another process or thread does, where it gives no signal to wait on."""

import asyncio
import time

_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = 0.005


def wait_until(condition, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(_PAUSE_SECONDS)
    return value


async def poll_until(condition):
    """As `wait_until`, while the loop runs."""
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while not (value := condition()):
            await asyncio.sleep(_PAUSE_SECONDS)
    return value

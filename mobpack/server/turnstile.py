"""Spreading a burst of work over passes of the event loop, so that others go on between them."""

import asyncio


class Turnstile:
    def __init__(self, in_a_pass: int) -> None:
        self._places = asyncio.Semaphore(in_a_pass)
        self.passed = 0

    async def pass_through(self) -> None:
        """In the order of arrival."""
        async with self._places:
            await asyncio.sleep(0)
        self.passed += 1

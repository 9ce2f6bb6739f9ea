"""Long work that lets other tasks run."""

import asyncio
import time
from collections.abc import Iterator

from mobpack_runtime.limits import search as limits


class Pacer:
    def __init__(self) -> None:
        self._pause_at = 0.0

    async def run(self, steps: Iterator[object]) -> None:
        """After a cancel, running the same `steps` again carries on."""
        for _ in steps:
            if time.monotonic() > self._pause_at:
                await asyncio.sleep(0)
                self._pause_at = time.monotonic() + limits.INDEX_SLICE_SECONDS

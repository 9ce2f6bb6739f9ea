"""The task that works through each busy member's queue. An idle member has none."""

import asyncio
from collections.abc import Iterable


class LaneTasks:
    def __init__(self) -> None:
        self.by_identity: dict[str, asyncio.Task[None]] = {}

    async def suspend(self, identities: Iterable[str]) -> None:
        """Stop these members' tasks without ending any turn, as a crash would."""
        here = asyncio.current_task()
        tasks = {
            identity: task
            for identity in identities
            if (task := self.by_identity.get(identity)) and task is not here
        }
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for identity, task in tasks.items():
            if self.by_identity.get(identity) is task:  # it was cancelled before its first step
                del self.by_identity[identity]

    async def settled(self, identity: str, timeout: float) -> bool:
        """Wait until the member has no task, and say whether that is so."""
        if task := self.by_identity.get(identity):
            await asyncio.wait([task], timeout=timeout)
        return identity not in self.by_identity

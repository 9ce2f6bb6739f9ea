"""Streams on mobs that are not open here. Each follows the store until its mob is opened."""

import asyncio

from mobpack_runtime.engine.live_mob import LiveMob
from mobpack_runtime.engine.open_mobs import OpenMobs, no_such_mob
from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.runs import POLL_SECONDS
from mobpack_runtime.state.feed import Feed, Subscription
from mobpack_runtime.tasks import BackgroundTasks


class Followers:
    """All the readers of one mob share one look at the store."""

    def __init__(self, mobs: OpenMobs) -> None:
        self._mobs = mobs
        self._feeds: dict[str, Feed] = {}
        self._reading = asyncio.Lock()
        self._polls = BackgroundTasks()
        mobs.opened.connect(self._go_live)

    async def subscribe(self, mob_id: str, after: int | None) -> Subscription:
        """Raises MobpackError."""
        async with self._reading:
            feed = self._feeds.get(mob_id)
            if feed is not None:
                await self._read_on(feed)
            if feed is None or not feed.subscriptions:
                feed = Feed(await self._mobs.read_log(mob_id))
            if live := self._mobs.find(mob_id):  # it was opened meanwhile
                return live.feed.subscribe(after)
            if feed.log.state.status in ("Creating", "Destroyed"):
                raise no_such_mob(mob_id)
            subscription = feed.subscribe(after)
            if self._feeds.get(mob_id) is not feed:
                self._feeds[mob_id] = feed
                self._polls.start(self._poll(feed))
            return subscription

    async def close(self) -> None:
        for feed in self._feeds.values():
            feed.close(None)
        await self._polls.cancel()

    async def _poll(self, feed: Feed) -> None:
        while feed.subscriptions:
            await asyncio.sleep(POLL_SECONDS)  # another process's writes make no event here
            async with self._reading:
                await self._read_on(feed)
        if self._feeds.get(feed.log.mob_id) is feed:
            del self._feeds[feed.log.mob_id]

    async def _read_on(self, feed: Feed) -> None:
        try:
            await feed.log.read_on()
        except StoreError as error:
            feed.close(error)
        if feed.log.state.status == "Destroyed":
            feed.close(None)
        feed.changed.set()

    def _go_live(self, root: LiveMob) -> None:
        for mob in root.with_descendants():
            if feed := self._feeds.pop(mob.id, None):
                feed.hand_over(mob.feed)

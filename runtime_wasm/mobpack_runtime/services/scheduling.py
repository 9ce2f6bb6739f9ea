"""Holds a mob's schedule driver, which is imported only once there is something to fire."""

from typing import TYPE_CHECKING

from mobpack_runtime.engine.features import Feature
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.services.keys import LIVE_SCHEDULES

if TYPE_CHECKING:
    from mobpack_runtime.services.schedules.driver import Driver


class ScheduleFeature(Feature):
    """Every mob has one, because its operator may schedule work though its agents may not."""

    shared = True

    def __init__(self, mob: Mob) -> None:
        self._mob = mob
        self._driver: Driver | None = None

    @staticmethod
    def driver_of(mob: Mob) -> "Driver":
        """One serves a mob and all its children, so that they share its limits."""
        while mob.parent is not None:
            mob = mob.parent
        own = next(feature for feature in mob.features if isinstance(feature, ScheduleFeature))
        if own._driver is None:
            from mobpack_runtime.services.schedules.driver import Driver

            own._driver = Driver(mob)
        return own._driver

    async def start(self) -> None:
        log = self._mob.log
        if self._driver or await log.journal.store.scan(log.prefix + LIVE_SCHEDULES):
            await self.driver_of(self._mob).start()

    def keeps_mob_open(self) -> bool:
        return self._driver is not None and self._driver.is_armed

    async def stop(self) -> None:
        if self._driver is not None:
            self._driver.stop()

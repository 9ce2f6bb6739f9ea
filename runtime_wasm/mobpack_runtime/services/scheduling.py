"""Holds a mob's schedule driver, which is imported only once there is something to fire."""

from typing import TYPE_CHECKING

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.state.marks import LIVE_SCHEDULES

if TYPE_CHECKING:
    from mobpack_runtime.services.schedules.driver import Driver


class ScheduleFeature(Feature):
    """Every mob has one, because its operator may schedule work though its agents may not."""

    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob
        self._driver: Driver | None = None

    @staticmethod
    def driver_of(mob: MobContext) -> "Driver":
        """One serves a mob and all its children, so that they share its limits."""
        own = mob.root.features.get(ScheduleFeature)
        if own._driver is None:
            from mobpack_runtime.services.schedules.driver import Driver

            own._driver = Driver(mob.root)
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

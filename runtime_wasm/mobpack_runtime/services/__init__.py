"""The WorkGraph and schedules. Neither is imported until a mob uses it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.flows.mob import Mob
from mobpack_runtime.mob.features import Feature, FeatureFactory
from mobpack_runtime.ports import Store

if TYPE_CHECKING:
    from mobpack_runtime.services.schedules.driver import Driver

SCHEDULED_PREFIX = "scheduled/"  # an empty document for each mob that has something to fire
LIVE_SCHEDULES = "schedule/live/"  # under a mob's prefix


async def scheduled_mobs(store: Store) -> list[str]:
    """The stored mobs that are running and have an active schedule. Raises StoreError."""
    return [key.removeprefix(SCHEDULED_PREFIX) for key, _ in await store.scan(SCHEDULED_PREFIX)]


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

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._mob.team.definition.profiles[role].tools.schedule:
            return ()
        from mobpack_runtime.services.schedules.tools import ScheduleTools

        return ScheduleTools(self._mob).all()

    def keeps_mob_open(self) -> bool:
        return self._driver is not None and self._driver.is_armed

    async def stop(self) -> None:
        if self._driver is not None:
            self._driver.stop()


def _workgraph(mob: Mob) -> Feature | None:
    ancestor: Mob | None = mob
    while ancestor is not None:
        if any(profile.tools.workgraph for profile in ancestor.team.definition.profiles.values()):
            from mobpack_runtime.services.workgraph.tools import WorkGraphTools

            return WorkGraphTools(mob)
        ancestor = ancestor.parent
    return None


FEATURES: tuple[FeatureFactory, ...] = (_workgraph, ScheduleFeature)

"""The WorkGraph and schedules. Neither is imported until a mob uses it."""

from collections.abc import Sequence

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.context import FeatureFactory, MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.ports import Store
from mobpack_runtime.services.scheduling import ScheduleFeature
from mobpack_runtime.state.marks import SCHEDULED_PREFIX


async def scheduled_mobs(store: Store) -> list[str]:
    """The stored mobs that are running and have an active schedule. Raises StoreError."""
    return [key.removeprefix(SCHEDULED_PREFIX) for key, _ in await store.scan(SCHEDULED_PREFIX)]


class _Schedules(ScheduleFeature):
    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._mob.team.definition.profiles[role].tools.schedule:
            return ()
        from mobpack_runtime.services.schedules.tools import ScheduleTools

        return ScheduleTools(self._mob).all()


def _workgraph(mob: MobContext) -> Feature | None:
    ancestor: MobContext | None = mob
    while ancestor is not None:
        if any(profile.tools.workgraph for profile in ancestor.team.definition.profiles.values()):
            from mobpack_runtime.services.workgraph.tools import WorkGraphTools

            return WorkGraphTools(mob)
        ancestor = ancestor.parent
    return None


FEATURES: tuple[FeatureFactory, ...] = (_workgraph, _Schedules)

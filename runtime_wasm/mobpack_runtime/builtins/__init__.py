"""The tools that come with the runtime. Each is imported only for a team that uses it."""

from mobpack_runtime.flows.mob import Mob
from mobpack_runtime.mob.features import Feature, FeatureFactory


def _uses(mob: Mob, family: str) -> bool:
    return any(getattr(each.tools, family) for each in mob.team.definition.profiles.values())


def _utilities(mob: Mob) -> Feature | None:
    if not _uses(mob, "builtins"):
        return None
    from mobpack_runtime.builtins.utilities import Utilities

    return Utilities(mob)


def _tasks(mob: Mob) -> Feature | None:
    if not _uses(mob, "builtins"):
        return None
    from mobpack_runtime.builtins.tasks import TaskList

    return TaskList(mob)


def _memory(mob: Mob) -> Feature | None:
    if not _uses(mob, "memory"):
        return None
    from mobpack_runtime.builtins.memory import Memory

    return Memory(mob)


FEATURES: tuple[FeatureFactory, ...] = (_utilities, _tasks, _memory)

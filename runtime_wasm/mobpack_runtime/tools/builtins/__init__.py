"""The tools that come with the runtime. Each is imported only for a team that uses it."""

from mobpack_runtime.engine.context import FeatureFactory, MobContext
from mobpack_runtime.engine.features import Feature


def _uses(mob: MobContext, family: str) -> bool:
    return any(getattr(each.tools, family) for each in mob.team.definition.profiles.values())


def _utilities(mob: MobContext) -> Feature | None:
    if not _uses(mob, "builtins"):
        return None
    from mobpack_runtime.tools.builtins.utilities import Utilities

    return Utilities(mob)


def _tasks(mob: MobContext) -> Feature | None:
    if not _uses(mob, "builtins"):
        return None
    from mobpack_runtime.tools.builtins.tasks import TaskList

    return TaskList(mob)


def _memory(mob: MobContext) -> Feature | None:
    if not _uses(mob, "memory"):
        return None
    from mobpack_runtime.tools.builtins.memory import Memory

    return Memory(mob)


def _asking(mob: MobContext) -> Feature | None:
    if not any(profile.ask for profile in mob.team.extension.profiles.values()):
        return None
    from mobpack_runtime.tools.builtins.asking import AskTool

    return AskTool(mob)


def _files(mob: MobContext) -> Feature | None:
    if not any(profile.files for profile in mob.team.extension.profiles.values()):
        return None
    from mobpack_runtime.tools.builtins.files import FileTools

    return FileTools(mob)


def _skills(mob: MobContext) -> Feature | None:
    if not mob.team.extension.skills:
        return None
    from mobpack_runtime.tools.builtins.skills import Skills

    return Skills(mob)


FEATURES: tuple[FeatureFactory, ...] = (_utilities, _tasks, _memory, _skills, _asking, _files)

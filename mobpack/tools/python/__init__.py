"""A pack's Python tools on CPython: child processes, and environments for their dependencies."""

from mobpack_runtime.engine.features import Feature
from mobpack_runtime.mob.handle import Mob


def python_tools(mob: Mob) -> Feature | None:
    if "python" not in mob.team.powers:
        return None
    from mobpack.tools.python.processes import Processes
    from mobpack_runtime.tools.python.feature import PackTools

    return PackTools(mob.team, Processes(mob.team))

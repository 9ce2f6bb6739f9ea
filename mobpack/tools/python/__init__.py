"""A pack's Python tools on CPython: child processes, and environments for their dependencies."""

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature


def python_tools(mob: MobContext) -> Feature | None:
    if "python" not in mob.team.powers:
        return None
    from mobpack.tools.python.processes import Processes
    from mobpack_runtime.tools.python.feature import PackTools

    return PackTools(mob.team, Processes(mob.team))

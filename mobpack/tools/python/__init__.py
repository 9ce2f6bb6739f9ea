"""A pack's Python tools on CPython: child processes, and environments for their dependencies."""

from mobpack_runtime.flows.mob import Mob
from mobpack_runtime.mob.features import Feature


def python_tools(mob: Mob) -> Feature | None:
    if "python" not in mob.team.powers:
        return None
    from mobpack.tools.python.processes import Processes
    from mobpack_runtime.pack_tools.feature import PackTools

    return PackTools(mob.team, Processes(mob.team))

"""A pack's Python tools on CPython: child processes, and environments for their dependencies."""

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature


def python_tools(mob: MobContext) -> Feature | None:
    if "python" not in mob.team.powers:
        return None
    from mobpack.confinement import sandbox
    from mobpack.tools.grants import granted_to_programs
    from mobpack.tools.python.processes import Processes
    from mobpack_runtime.tools.python.feature import PackTools

    granted = granted_to_programs(mob)
    if "python" not in granted.unconfined and (obstacle := sandbox.obstacle()):
        from mobpack.tools.python.under_deno.processes import DenoProcesses

        return PackTools(mob.team, DenoProcesses(mob.team, granted, obstacle))
    return PackTools(mob.team, Processes(mob.team, granted))

"""Processes of Deno as the runners of a pack's tools."""

import asyncio
import logging
import os
import threading
from collections.abc import Collection
from importlib import resources
from pathlib import Path

import msgspec

from mobpack.confinement import deno
from mobpack.confinement.policy import Granted
from mobpack.confinement.sandbox import Launch, cannot_confine
from mobpack.confinement.variables import for_unconfined, inherited
from mobpack.platform.programs import DENO_VARIABLES
from mobpack.tools.python.inputs import place_inputs
from mobpack.tools.python.processes import SERVING, Child, Processes
from mobpack.tools.python.under_deno import installing
from mobpack.tools.python.unpacked import Workspace
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.files import IN, OUT
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python.feature import server_arguments
from mobpack_runtime.tools.python.runners import Inputs, Scope

_RUNNER = Path(__file__).with_name("runner.js")
_ZONES = Path(str(resources.files("tzdata")))


class DenoProcesses(Processes):
    max_runners = limits.MAX_DENO_PROCESSES

    def __init__(self, team: Team, granted: Granted, obstacle: str) -> None:
        """`obstacle` says why the system's own mechanism is not used."""
        super().__init__(team, granted)
        self._obstacle = obstacle
        self._installed: installing.Installed | None = None

    async def prepare(self, scopes: Collection[Scope]) -> None:
        self._sandboxes.check(scopes)
        async with self._preparing:
            if self._installed is None:
                self._installed = await self._install()

    async def _install(self) -> installing.Installed:
        who = f"the Python tools of {self._team.name}"
        if not installing.engine_folder().exists():
            message = "fetching Deno and Pyodide, to confine %s in them (%s)"
            logging.getLogger("mobpack").warning(message, who, self._obstacle)
        stop = threading.Event()  # a thread cannot be cancelled
        try:
            return await asyncio.to_thread(installing.install, self._team, stop)
        except MobpackError as error:
            reason = f"{self._obstacle}, and Pyodide cannot take its place: {error}"
            raise cannot_confine(who, "python", reason) from None
        finally:
            stop.set()

    async def _start_in(self, workspace: Workspace, scope: Scope, inputs: Inputs | None) -> Child:
        assert self._installed is not None
        installed = self._installed
        folder = workspace.path.resolve()
        (folder / IN).mkdir(exist_ok=True)
        if inputs is not None:
            await place_inputs(inputs, folder, is_confined=False)  # which asks for no mount
        read = folder, installed.pyodide, installed.wheels, _RUNNER, SERVING, _ZONES
        policy = self._sandboxes.policy_under_deno(scope, read)
        screen = self._sandboxes.screen_under_deno(policy, scope)
        options = await asyncio.to_thread(deno.options_for, policy)
        variables = inherited() | for_unconfined() | DENO_VARIABLES
        launch = Launch(
            command=[str(installed.deno), "run", *options, str(_RUNNER)],
            variables=variables | {"DENO_DIR": str(workspace.beside)},
        )
        child = await Child.start(launch, folder, screen)
        setup = {
            "pyodide": str(installed.pyodide),
            "wheels": str(installed.wheels),
            "lock": installed.lock,
            "variables": screen.secrets.values,
            "shown": {place: str(path) for place, path in self._shown(folder).items()},
            "arguments": server_arguments(self._team),
        }
        child.send(msgspec.json.encode(setup))
        return child

    def _shown(self, workspace: Path) -> dict[str, Path]:
        """What Python sees of the disk, by its place there. `out/` is in memory."""
        shown = {"/mobpack/mobpack_serving": SERVING, "/mobpack/tzdata": _ZONES}
        entries = (entry for entry in workspace.iterdir() if f"{entry.name}/" != OUT)
        shown |= {f"{deno.WORKSPACE}/{entry.name}": entry for entry in entries}
        granted = {*self._granted.read, *self._granted.write}
        for path in granted:
            if granted.isdisjoint(path.parents):
                shown["/" + Path(os.path.normpath(path)).as_posix().lstrip("/")] = path
        return shown

    async def close(self) -> None:
        installed = self._installed
        self._installed = None
        await super().close()
        if installed is not None:
            installed.use.close()

"""Child processes as the runners of a pack's tools."""

import asyncio
import logging
import os
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from mobpack.confinement.policy import Granted
from mobpack.confinement.python_tools import Screen, ToolSandboxes
from mobpack.confinement.sandbox import Launch
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.process_trees import APART, ProcessTree
from mobpack.tools.python.environments import environment_for
from mobpack.tools.python.inputs import place_inputs
from mobpack.tools.python.own_python import make_python
from mobpack.tools.python.unpacked import Unpacked, Workspace
from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.files import IN, OUT
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python import serving
from mobpack_runtime.tools.python.feature import pack_of, server_arguments
from mobpack_runtime.tools.python.runners import Inputs, Runner, Scope
from mobpack_runtime.tools.python.serving.server import import_folders

# Isolated from PYTHON* variables, without our site-packages, unbuffered, and UTF-8 as in a page.
_OPTIONS = ("-I", "-S", "-B", "-u", "-X", "utf8", "-X", "faulthandler")
_CHILD = Path(__file__).with_name("child.py")
SERVING = Path(serving.__file__).parent
_log = logging.getLogger("mobpack.tools")


class Processes:
    max_runners = limits.MAX_PROCESSES
    max_runners_overall = limits.MAX_PROCESSES_OVERALL

    def __init__(self, team: Team, granted: Granted) -> None:
        self._team = team
        self._granted = granted
        self._sandboxes = ToolSandboxes(team, granted, scripts=[_CHILD, SERVING])
        self._preparing = asyncio.Lock()
        self._packages: FolderUse | None = None
        self._unpacked: Unpacked | None = None  # so that it outlasts any one process
        self._exits: set[asyncio.Future[None]] = set()
        self._removals: set[asyncio.Future[None]] = set()

    async def prepare(self, scopes: Collection[Scope]) -> None:
        self._sandboxes.check(scopes)
        async with self._preparing:
            if self._packages is None and self._team.extension.dependencies:
                # A thread cannot be cancelled, and the process would wait for it to end.
                stop = threading.Event()
                try:
                    self._packages = await asyncio.to_thread(
                        environment_for, self._team, self._granted, stop
                    )
                finally:
                    stop.set()

    async def start(self, scope: Scope, inputs: Inputs | None) -> Runner:
        await self.prepare([scope])
        pack = pack_of(self._team)
        try:
            self._unpacked = self._unpacked or Unpacked.join(pack)
            workspace = await Workspace.open(pack)
            try:
                child = await self._start_in(workspace, scope, inputs)
            except BaseException:
                workspace.remove()
                raise
        except OSError as error:
            raise ToolError(f"its process could not start: {error}", code="tool_crashed") from None
        self._exits.add(child.exited)
        child.exited.add_done_callback(partial(self._tidy_after, workspace))
        return child

    def _tidy_after(self, workspace: Workspace, exited: asyncio.Future[None]) -> None:
        self._exits.discard(exited)
        removal = exited.get_loop().run_in_executor(None, workspace.remove)
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)

    async def _start_in(self, workspace: Workspace, scope: Scope, inputs: Inputs | None) -> "Child":
        packages = self._packages.folder if self._packages else None
        is_confined = self._sandboxes.are_confined
        for name in (IN, OUT):
            with suppress(FileExistsError):
                (workspace.path / name).mkdir()
        mounted = {}
        if inputs is not None:
            mounted = await place_inputs(inputs, workspace.path, is_confined=is_confined)
        arguments = server_arguments(self._team)
        folders = import_folders(arguments[0], pack_of(self._team).files.__contains__)
        python = make_python(workspace.beside, packages, [workspace.path / f for f in folders])
        read = [workspace.beside, python, *filter(None, [packages])]
        sandbox = self._sandboxes.open(scope, workspace.path, python, read, mounted)
        launch = sandbox.launch([*_OPTIONS, _CHILD], leftovers=workspace.root)
        child = await Child.start(launch, workspace.path, sandbox)
        needs_guard = not is_confined and os.name != "nt" and (workspace.has_links or inputs)
        setup = {
            "serving": serving.__file__,
            "arguments": arguments,
            "python": str(python),
            "packages": packages and str(packages),
            "unpacked": None if is_confined else str(workspace.root),
            "shared": str(workspace.shared) if needs_guard else None,
        }
        child.send(msgspec.json.encode(setup))
        return child

    async def close(self) -> None:
        unpacked = self._unpacked
        packages = self._packages
        self._unpacked = None
        self._packages = None
        if self._exits:
            await asyncio.wait(self._exits, timeout=limits.EXIT_SECONDS)
        if self._removals:
            await asyncio.wait(self._removals)
        if packages is not None:
            packages.close()
        if unpacked is not None:
            await asyncio.to_thread(unpacked.leave)


class Child(Runner, asyncio.SubprocessProtocol):
    _tree: ProcessTree

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen = screen
        self.secret_marks = screen.secrets.marks
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._line = bytearray()
        self._printed = b""

    @classmethod
    async def start(cls, launch: Launch, folder: Path, screen: Screen) -> "Child":
        _, child = await asyncio.get_running_loop().subprocess_exec(
            lambda: cls(screen),
            *launch.command,
            cwd=folder,
            env=launch.variables,
            **APART,
        )
        child._tree = ProcessTree(child._process.get_pid())
        return child

    async def ask(self, request: object, seconds: float) -> str | msgspec.Raw:
        return await self._screen.apply(super().ask(request, seconds))

    def without_secrets(self, text: str) -> str:
        return self._screen.secrets.hide(text)

    def connection_made(self, transport: Any) -> None:
        self._process = transport

    def send(self, line: bytes) -> None:
        self._printed = b""
        self._process.get_pipe_transport(0).write(line + b"\n")

    def kill(self) -> None:
        """What the tool started goes too."""
        self._tree.kill_group()
        if self.exited.done():
            self._process.close()

    def last_words(self) -> str:
        printed = self._printed.decode(errors="replace").strip()
        return f". Its last output:\n{printed}" if printed else ""

    def pipe_data_received(self, fd: int, data: Any) -> None:
        if fd == 2:
            self._printed = (self._printed + data)[-limits.OUTPUT_BYTES :]
            _log.debug("%r", self._screen.secrets.hide(data.decode(errors="replace")))
            return
        self._line += data
        if data.endswith(b"\n") or len(self._line) > limits.MAX_RESULT_BYTES:
            line = bytes(self._line)
            self._line = bytearray()
            self.receive(line.removesuffix(b"\n"))

    def process_exited(self) -> None:
        self.exited.set_result(None)
        if self.ended is None:
            reason = f"its process ended with status {self._process.get_returncode()}"
            asyncio.get_running_loop().call_later(limits.DRAIN_SECONDS, self.end, reason)
        else:
            self._process.close()

"""The `shell` tool."""

import asyncio
import codecs
import locale
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Annotated, Any

from msgspec import Meta, structs

from mobpack.confinement.policy import Granted, Policy
from mobpack.confinement.sandbox import Sandbox
from mobpack.confinement.shell import shell_policy
from mobpack.platform.process_trees import APART, ProcessTree
from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.limits import tools as limits
from mobpack_runtime.team import Team

_PROGRAM = "cmd.exe" if sys.platform == "win32" else "/bin/sh"


class Command(Arguments, frozen=True):
    command: Annotated[str, Meta(min_length=1)]
    timeout_seconds: Annotated[int, Meta(ge=1, le=limits.MAX_SHELL_SECONDS)] = limits.SHELL_SECONDS


class Shell(Feature):
    def __init__(self, team: Team, granted: Granted, *, approval: bool) -> None:
        """Raises RefusedError."""
        self._profiles = team.definition.profiles
        self._policy = shell_policy(team, granted)
        self._told: set[str] = set()
        tool = typed_tool(self.shell, Command, journaled=False, approval=approval)
        self._tool = structs.replace(tool, description=f"{tool.description} It is {_PROGRAM}.")

    async def tools(self, role: str) -> Sequence[Tool]:
        return [self._tool] if self._profiles[role].tools.shell else ()

    async def shell(self, args: Command, call: CallContext) -> object:
        """Run a command, with no input, and get its exit code and output. Whatever it leaves
        running is stopped. Each call has a new shell."""
        return await _run(args, self._policy, self._told)


async def _run(args: Command, policy: Policy, told: set[str]) -> object:
    loop = asyncio.get_running_loop()
    try:
        sandbox = Sandbox(policy, told)
        launch = sandbox.launch([_PROGRAM, "-c", args.command])
        options: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stderr": subprocess.STDOUT,
            "cwd": policy.folder,
            "env": launch.variables,
            **APART,
        }
        if policy.is_confined:
            transport, child = await loop.subprocess_exec(_Child, *launch.command, **options)
        else:  # which quotes as cmd.exe needs it, too
            transport, child = await loop.subprocess_shell(_Child, args.command, **options)
        tree = ProcessTree(transport.get_pid())
    except (OSError, ValueError) as error:
        raise ToolError(f"the command could not start: {error}") from None
    try:
        async with nullcontext() if policy.is_confined else _guarding(transport.get_pid()):
            await asyncio.wait([child.exited], timeout=args.timeout_seconds)
    finally:
        code = transport.get_returncode()
        tree.kill_all(has_exited=code is not None)
        try:
            await asyncio.wait([child.closed], timeout=limits.SHELL_DRAIN_SECONDS)
        finally:
            transport.close()
    if code is None:
        raise ToolError(
            f"it was stopped after {args.timeout_seconds} s. Its output:\n{child.output()}",
            code="timed_out",
        )
    output = child.output()
    # A command that succeeds may only be showing a log of errors.
    denied = sandbox.denials.explain(output if code else "").strip()
    return {"exit_code": code, "output": output} | ({"denied": denied} if denied else {})


@asynccontextmanager
async def _guarding(group: int) -> AsyncIterator[None]:
    """Were this process killed, nothing would end the command. A guard sees its input close."""
    if sys.platform == "win32":  # where its job does that
        yield
        return
    guard = await asyncio.create_subprocess_shell(
        f"read _; kill -s KILL -- -{group}",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    )
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            guard.kill()
        await guard.communicate(b"")


class _Child(asyncio.SubprocessProtocol):
    """`Process.wait` would also wait for a background job that holds the pipe."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.closed: asyncio.Future[None] = loop.create_future()
        self._kept = bytearray()
        self._size = 0

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert not isinstance(data, str)
        half = limits.SHELL_OUTPUT_BYTES // 2
        self._size += len(data)
        self._kept += data
        del self._kept[half:-half]

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def output(self) -> str:
        kept = self._kept
        half = limits.SHELL_OUTPUT_BYTES // 2
        if dropped := self._size - len(kept):
            kept = kept[:half] + b"\n[%d bytes left out]\n" % dropped + kept[half:]
        return _decoded(bytes(kept))


def _decoded(output: bytes) -> str:
    if sys.platform == "win32":
        import ctypes

        # cmd.exe and the system's programs write in the console's code page, and most others UTF-8.
        kernel = ctypes.windll.kernel32
        page = kernel.GetConsoleOutputCP() or kernel.GetOEMCP()

        def decoded_line(line: bytes) -> str:
            with suppress(UnicodeDecodeError):
                return line.decode()
            return codecs.code_page_decode(page, line, "replace", True)[0]

        return "".join(map(decoded_line, output.splitlines(keepends=True)))
    return output.decode(locale.getpreferredencoding(False), errors="replace")

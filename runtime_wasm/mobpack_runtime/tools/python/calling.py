"""One call of a Python tool, from finding it a runner to taking its files."""

import asyncio
from typing import Any

from msgspec import Raw

from mobpack_runtime.agent.tools import CallContext, ToolError
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.files import IN
from mobpack_runtime.files.calls import CONFLICT, CallFiles
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.team.definition.extension import PythonTool
from mobpack_runtime.tools.python import outputs
from mobpack_runtime.tools.python.pool import Pool
from mobpack_runtime.tools.python.runners import Need, Runner, Scope


def scope_of(tool: PythonTool) -> Scope:
    return Scope(network=frozenset(tool.network), secrets=frozenset(tool.secrets))


class Calls:
    """Of one mob. Methods raise MobpackError."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._settling = asyncio.Lock()

    async def make(self, tool: PythonTool, arguments: dict[str, Any], call: CallContext) -> object:
        # Each conflict means that another call has succeeded, so this ends.
        while True:
            try:
                return await self._attempt(tool, arguments, call)
            except MobpackError as error:
                may_repeat = tool.read_only or tool.idempotent
                if error.code != CONFLICT or not may_repeat or call.files is None:
                    raise
                call.files.forget()

    async def _attempt(
        self, tool: PythonTool, arguments: dict[str, Any], call: CallContext
    ) -> str | Raw:
        function = tool.function
        runner = await self._runner_for(scope_of(tool), call.files)
        try:
            if function not in runner.imported:  # which is not on the call's clock
                await runner.ask({"function": function}, limits.START_SECONDS)
                runner.imported.add(function)
            request = {"function": function, "arguments": arguments, "key": call.key}
            result = await runner.ask(request, tool.timeout_ms / 1000)
            await self._take_effects(runner, call.files)
            return result
        except BaseException as error:
            is_conflict = isinstance(error, MobpackError) and error.code == CONFLICT
            if runner.effects.wrote and not is_conflict:
                runner.end("its call failed")  # and what that left half done goes with it
            raise
        finally:
            self._pool.put_back(runner)

    async def _runner_for(self, scope: Scope, files: CallFiles | None) -> Runner:
        """It shows the run's files as they stand."""
        if files is None:
            return await self._pool.take(Need(scope))
        while True:
            table = await files.table()
            has_inputs = any(path.startswith(IN) for path in table)
            runner = await self._pool.take(Need(scope, files.run, files if has_inputs else None))
            if table:
                runner.run = files.run
            try:
                if await outputs.show(runner, files, table):
                    return runner
            except BaseException:
                self._pool.drop(runner)
                raise
            self._pool.drop(runner)

    async def _take_effects(self, runner: Runner, files: CallFiles | None) -> None:
        effects = runner.effects
        if files is None:
            if effects.changes:
                raise ToolError("it wrote to out/, and the mob's controller keeps no files")
            return
        if effects.wrote:
            runner.run = files.run
        if effects.changes:
            await outputs.take(runner, files, effects.changes, self._settling)
        for path in effects.returned:
            if file := runner.shown.get(path):
                files.show_to_model(path, file)

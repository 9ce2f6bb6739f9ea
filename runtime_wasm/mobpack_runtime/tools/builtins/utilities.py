"""The clock, the rest of a cut result and the assets: what `tools.builtins` lets a member read."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.store.blobs import BLOB_SCHEME
from mobpack_runtime.tools.builtins.assets import Assets
from mobpack_runtime.tools.builtins.paging import Offset, page_of_text


class ReadResult(Arguments, frozen=True):
    reference: str
    offset: Offset = 0


class Utilities(Feature):
    def __init__(self, mob: MobContext) -> None:
        self._mob = mob
        self._profiles = mob.team.definition.profiles
        self._max_result_chars = mob.limits.max_tool_result_chars
        self._tools = [
            typed_tool(self.datetime, Arguments, read_only=True),
            typed_tool(self.read_result, ReadResult, read_only=True),
        ]
        if mob.team.pack is not None:
            self._tools += Assets(mob.team.pack, self._max_result_chars).tools()

    async def tools(self, role: str) -> Sequence[Tool]:
        return self._tools if self._profiles[role].tools.builtins else ()

    async def datetime(self, _: Arguments, call: CallContext) -> object:
        """Get the date and time, locally and in UTC."""
        now = datetime.fromtimestamp(int(self._mob.setup.clock()), UTC)
        local = now.astimezone()
        return {"local": local, "weekday": f"{local:%A}", "utc": now, "unix": int(now.timestamp())}

    async def read_result(self, args: ReadResult, call: CallContext) -> object:
        """Read on in a tool result that was cut, given its `blob:` reference and a character
        offset."""
        key = args.reference.strip().removeprefix(BLOB_SCHEME)
        # A host's blob store may make a path of the key.
        data = await self._mob.blobs.get(key) if re.fullmatch("[0-9a-f]{64}", key) else None
        if data is None:
            raise ToolError("no stored result has that reference", code="not_found")
        return page_of_text(data.decode(errors="replace"), args.offset, self._max_result_chars)

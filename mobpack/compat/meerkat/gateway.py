"""What the methods of meerkat-sdk's dialect share: the runtime, the client's tools and streams."""

from contextlib import suppress
from typing import Any

from mobpack.api.mobs import Storage
from mobpack.compat.agent_events import AgentStream
from mobpack.compat.dialect import (
    Dialect,
    Given,
    Json,
)
from mobpack.compat.stdio import Peer
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.hooks import Hooks, MemberBuild
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.jsonrpc import Fault, fault_of
from mobpack_runtime.state.marks import DEFINED_PREFIX

_TYPED_ERRORS = (-32025, -32026, -32027, -32028)


class Gateway(Dialect):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self.tools: dict[str, Tool] = {}
        self.streams: dict[str, AgentStream] = {}

    async def open(self, storage: Storage) -> None:
        """Raises MobpackError."""

        async def client_tools(_: MemberBuild) -> dict[str, list[Tool]]:
            return {"callback": list(self.tools.values())}

        await self.connect(storage, Hooks(external_tools=client_tools), MobOptions())

    async def dispatch(self, name: str, params: Json) -> object:
        # Not sooner, because a revived member must get the tools of the client's handshake.
        if name == "mob/list" and self.connection is not None:
            runtime = self.connection.runtime
            for key, _ in await runtime.store.scan(DEFINED_PREFIX):
                # It may be destroyed, driven by another process, or no longer allowed.
                with suppress(InputError, RefusedError):
                    mob = await runtime.mob(key.removeprefix(DEFINED_PREFIX))
                    await runtime.open_mob(mob.team, mob.id)
        return await super().dispatch(name, params)

    def fault(self, error: MobpackError) -> Fault:
        fault = fault_of(error)
        if fault.number in _TYPED_ERRORS:
            del fault.data["code"]
        return fault

    async def of_member(self, method: str, given: Given, **more: object) -> Any:
        return await self.call(
            method, mob_id=given["mob_id"], identity=given["agent_identity"], **more
        )

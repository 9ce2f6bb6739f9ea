"""A served team in this process, and its clients."""

from contextlib import asynccontextmanager

import msgspec
import pytest

from mobpack.server.callers import Clients
from mobpack.server.service import Service
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.messages import Message, Text, Usage
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.model import ModelReply
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import profile, team
from tests.server.support import TOKEN
from tests.virtual_time import wall_clock

CREW = team(
    {"w": profile(tools={"memory": True, "workgraph": True, "mob": True})},
    extension={"profiles": {"w": {"files": True, "ask": True}}},
)


def costing(tokens, usd=None, text="Done."):
    usage = Usage(input_tokens=tokens, cost_usd=usd)
    return ModelReply(Message("assistant", (Text(text),)), usage, "end_turn")


class Caller:
    def __init__(self, clients, token):
        self._clients = clients
        self.token = token

    async def client(self):
        return await self._clients.admit(b"Bearer " + self.token.encode())

    async def __call__(self, method, /, **params):
        return msgspec.to_builtins(await (await self.client()).rpc.call(method, params))

    async def run(self, prompt="Hello", **params):
        started = await self("run/start", prompt=prompt, **params)
        return await self("run/wait", run_id=started["run_id"])

    async def refusal(self, method, /, **params):
        with pytest.raises(MobpackError) as caught:
            await self(method, **params)
        return caught.value

    async def used(self):
        return (await self("initialize"))["used"]


class Desk:
    def __init__(self, service):
        self.service = service
        self.runtime = service.runtime
        self._clients = Clients(service, [TOKEN], rate=1e9)
        self.owner = self.caller(TOKEN)

    def caller(self, token):
        return Caller(self._clients, token)

    async def grant(self, principal, *scopes, **limits):
        given = {"principal": principal, "scopes": scopes or ["guest"], "limits": limits}
        return self.caller((await self.owner("grant/add", mob_id="crew", **given))["token"])


@asynccontextmanager
async def desk_of(script="Done.", store=None, crew=CREW):
    model = script if hasattr(script, "complete") else ScriptedModel(script)
    async with Runtime(store=store or MemoryStore(), model=model, clock=wall_clock()) as runtime:
        service = Service(runtime, crew, "crew", print)
        await service.open_mob()
        yield Desk(service)

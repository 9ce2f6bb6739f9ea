"""The scenarios' world, with every member placed on one of two hosts behind a real broker."""

import zlib
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec import structs

from mobpack.api.mobs import Host
from mobpack.hosts import Placement
from mobpack.hosts.member_host import member_host
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.store.memory import MemoryStore
from mobpack_signing.trust import TrustPolicy
from tests.scenarios.world import Gate, World, tool
from tests.virtual_time import is_virtual, wall_clock

# What the scenarios' hooks add. A host takes a member only if it has such a tool too.
HOOK_TOOLS = [tool(name, Gate()) for name in ("extra", "once", "saw", "v1", "v2", "v3")]


class NoModelHere:
    def check(self, model, params=None):
        pass

    async def complete(self, request, on_delta):
        raise AssertionError("the controller called a model")


class PlacedWorld(World):
    def __init__(self, url, trust=None):
        super().__init__()
        self.url = url
        self.trust = trust or TrustPolicy(policy="permissive")
        self.host_stores = [MemoryStore(), MemoryStore()]
        self.hosts = []
        self.tools = []
        self.allow = ()
        self.placement = None
        self._hosting = AsyncExitStack()

    def check(self, model, params=None):
        self.model.check(model, params)

    async def complete(self, request, on_delta):
        return await self.model.complete(request, on_delta)

    async def new_runtime(self, **arguments):
        arguments.setdefault("clock", wall_clock())
        self.tools[:] = *arguments.get("tools", ()), *HOOK_TOOLS
        self.placement = Placement(self.store)
        for store in [] if self.hosts else self.host_stores:
            settings = Host(
                storage=store,
                default_llm_client=self,
                tools=self.tools,
                trust=self.trust,
                allow=self.allow,
            )
            host = await self._hosting.enter_async_context(member_host(self.url, settings))
            self.hosts.append(host)
            if host.descriptor:
                await self.placement.bind(host.descriptor)
        return Runtime(
            store=self.store,
            model=NoModelHere(),
            hosts=self.placement,
            **arguments,
        )

    @asynccontextmanager
    async def another_runtime(self):
        placement = Placement(self.store)
        try:
            async with Runtime(
                store=self.store, model=NoModelHere(), hosts=placement, clock=wall_clock()
            ) as other:
                yield other
        finally:
            await placement.close()

    def place(self, spec):
        host = self.hosts[zlib.crc32(spec.identity.encode()) // 7 % 2]
        return structs.replace(spec, placement=spec.placement or host.id)

    async def stop(self, hosts_too=False):
        await super().stop()
        if self.placement is not None:
            await self.placement.close()
            self.placement = None
            if is_virtual():  # so that the hosts hear what the controller said last
                await self.settle()
        if hosts_too:
            await self._hosting.aclose()
            self.hosts = []

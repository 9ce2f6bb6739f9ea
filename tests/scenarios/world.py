"""What the scenarios share. They run on CPython, on Pyodide, and with members on other hosts.

All three are on virtual time: see tests/virtual_time.py.
"""

import asyncio

import msgspec
from msgspec import structs

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import ToolResult
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import team_from_definition
from tests.polling import poll_until
from tests.virtual_time import is_virtual, settle, wall_clock


def profile(**fields):
    tools = {"comms": True, **fields.pop("tools", {})}
    defaults = {"model": "gpt-test", "external_addressable": True, "runtime_mode": "turn_driven"}
    return {**defaults, "tools": tools, **fields}


def peer(**fields):
    return profile(runtime_mode="autonomous_host", **fields)


def team(profiles=None, *, extension=None, defaults=None, **fields):
    made = team_from_definition({"id": "crew", "profiles": profiles or {"w": profile()}, **fields})
    if extension:
        converted = msgspec.convert({"format_version": 1, **extension}, type(made.extension))
        made = structs.replace(made, extension=converted)
    if defaults:
        made = structs.replace(made, defaults=msgspec.convert(defaults, type(made.defaults)))
    return made


def step(role="w", message="go", after=(), **fields):
    bare = {"dispatch_mode": "one_to_one", "collection_policy": {"type": "any"}}
    return {"role": role, "message": message, "depends_on": list(after), **bare, **fields}


def flow_team(steps, profiles=None, root=None, **fields):
    return team(profiles, flows={"main": {"steps": steps, "root": root}}, **fields)


def tool(name, run, **flags):
    return Tool(name, name, {"type": "object"}, run, **flags)


def said(request):
    return request.messages[-1].text


def results(request):
    """The tool results in a request, as JSON where they are that."""

    def value(text):
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            return text

    blocks = [block for message in request.messages for block in message.blocks]
    return [value(block.content) for block in blocks if isinstance(block, ToolResult)]


async def until(condition):
    """On virtual time, `condition` is asked whenever the loop is idle."""
    if not is_virtual():
        await poll_until(condition)
    elif not condition():
        async with asyncio.timeout(20):
            await asyncio.get_running_loop().clock.idle_with(condition)


async def quiet(mob):
    await until(lambda: not any(log.state.open_work for log in mob.context.family.logs))


async def parked(mob):
    await until(mob.context.is_parked)


async def kinds(mob, *wanted):
    events = [event["kind"] for event in await mob.events()]
    return [kind for kind in events if not wanted or kind["type"] in wanted]


async def heard(mob, identity):
    return [m.text for m in (await mob.history(identity))[0] if m.role == "user"]


class Gate:
    """A model line or tool that waits until the test opens it."""

    def __init__(self, answer="done"):
        self.answer = answer
        self.entered = self.cancelled = 0
        self._open = asyncio.Event()

    async def __call__(self, *_):
        self.entered += 1
        try:
            await self._open.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return self.answer

    async def reached(self, times=1):
        await until(lambda: self.entered >= times)

    def open(self):
        self._open.set()


class UnsteadyStore(MemoryStore):
    full = False
    refusals = 0
    slow = None  # a Gate that commits wait for

    async def commit(self, rows, documents):
        if self.slow is not None:
            await self.slow()
        if self.full:
            self.refusals += 1
            raise StoreError("no room", code="store_full")
        await super().commit(rows, documents)


class World:
    """One store, and a runtime on it that can be stopped and started again."""

    def __init__(self, store=None):
        self.store = store or MemoryStore()
        self.runtime = None
        self.model = None

    async def open(self, team, model="ok", *, limits=None, options=None, **runtime):
        await self.stop()
        self.model = model if hasattr(model, "complete") else ScriptedModel(model)
        options = MobOptions(limits=Limits(**limits or {}), **options or {})
        self.runtime = await self.new_runtime(options=options, **runtime)
        return await self.runtime.open_mob(team, "m")

    async def new_runtime(self, **arguments):
        arguments.setdefault("clock", wall_clock())
        return Runtime(store=self.store, model=self.model, **arguments)

    def another_runtime(self):
        """As a second process on the same store."""
        return Runtime(store=self.store, model=self.model, clock=wall_clock())

    async def run(self, team, model="ok", prompt="task", params=None, **options):
        self.mob = await self.open(team, model, **options)
        return await self.mob.run(prompt, params=params)

    async def settle(self):
        """Wait until nothing more can happen unless time passes. It needs virtual time."""
        await settle()

    async def stop(self, hosts_too=False):
        """Every scenario also checks that the journal replays to the live state."""
        if self.runtime is None:
            return
        runtime = self.runtime
        self.runtime = None
        logs = [log for mob in runtime.open_mobs() for log in mob.context.family.logs]
        await runtime.close()
        for log in logs:
            if log.journal.failure is None:
                assert (await MobLog.open(log.journal, log.clock, log.mob_id)).state == log.state

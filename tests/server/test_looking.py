"""No method that only looks takes a lock, calls a model or writes, whoever drives the mob."""

import pytest
from msgspec import structs

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.files.sources import NewFile
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.table import all_methods
from mobpack_runtime.team.definition.extension import ProfileExtras
from tests.scenarios.world import Gate, World, flow_team, profile, said, step

LOOKING_SCOPES = ("list", "read_history", "subscribe_events")


class ReadOnly:
    def __init__(self, store):
        self._store = store
        self.changes = []

    def __getattr__(self, name):
        if name in ("commit", "lock", "erase"):
            self.changes.append(name)
        return getattr(self._store, name)


class NoHosts:
    async def bound(self):
        return []


async def busy_mob(world, held):
    """Return a value for each parameter that a looking method needs."""

    async def answer(request):
        if said(request) in ("hi", "hold"):
            return tool_call("write_file", path="out/a.txt", content="a")
        is_told_to_hold = any(message.text == "hold" for message in request.messages)
        return await held() if is_told_to_hold else "ok"

    profiles = {"w": profile(tools={"workgraph": True})}
    team = flow_team({"s": step(message="hold")}, profiles)
    extension = structs.replace(
        team.extension, profiles={"w": ProfileExtras(files=True)}, file_inputs={"doc": "one"}
    )
    mob = await world.open(structs.replace(team, extension=extension), answer)
    owner = Connection(world.runtime, mob.team)

    def call(name, **params):
        return owner.call(name, {"mob_id": "m", **params})

    await mob.identities.ensure(MemberSpec("a", "w"))
    work_ref = await mob.send("a", "hi")
    await mob.wait_work(work_ref)
    schedule = await call("schedule/create", trigger=TRIGGER, target=TARGET)
    binding = (await call("workgraph/goal/create", title="Goal", target="a")).binding
    item = (await call("workgraph/create", title="Item")).item
    run_id = await mob.start_run(files={"doc": NewFile.of("b.txt", b"b")})
    await held.reached()
    return mob.team, {
        "mob_id": "m",
        "identity": "a",
        "run_id": run_id,
        "work_ref": work_ref,
        "schedule_id": schedule.schedule_id,
        "binding_id": binding.binding_id,
        "id": item.id,
        "name": "a.txt",
    }


TRIGGER = {"type": "interval", "every_seconds": 3600}
TARGET = {"type": "flow", "flow_id": "main"}


@pytest.mark.parametrize("is_driven", [False, True])
async def test_looking_changes_nothing(is_driven):
    world = World()
    team, values = await busy_mob(world, Gate())
    if not is_driven:
        await world.stop()
    store = ReadOnly(world.store)
    model = ScriptedModel("ok")
    looking = [
        method
        for name, method in all_methods().items()
        if method.scope in LOOKING_SCOPES or name in ("grant/list", "live/attach")
    ]
    async with Runtime(store=store, model=model, hosts=NoHosts()) as runtime:
        connection = Connection(runtime, team)
        for method in looking:
            fields = method.params.__struct_fields__
            params = {name: values[name] for name in fields if name in values}
            if "stream_id" in fields:
                stream = await connection.call("stream/open", {"mob_id": "m", "after": 0})
                params["stream_id"] = stream.stream_id
            if method.name == "run/read_input":
                params["name"] = "in/b.txt"
            await connection.call(method.name, params)
            assert (store.changes, model.requests) == ([], []), method.name
    assert len(looking) > 30 and not store.changes
    await world.stop()


async def test_a_wait_follows_another_process_and_takes_over_when_that_ends():
    world = World()
    held = Gate("late")
    mob = await world.open(flow_team({"s": step()}), held)
    await mob.spawn(MemberSpec("a", "w"))
    work = {"mob_id": "m", "work_ref": await mob.send("a", "hi")}
    await held.reached()
    async with world.another_runtime() as runtime:
        connection = Connection(runtime, None)
        with pytest.raises(MobError, match="took longer"):
            await connection.call("mob/wait_work", {**work, "timeout": 0.01})
        await world.stop()
        held.open()
        assert (await connection.call("mob/wait_work", work)).output == "late"

import asyncio
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, StoreError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.test_comms import room, write
from tests.scenarios.test_roster import ask
from tests.scenarios.world import Gate, World, flow_team, step, team

NAMES = st.sampled_from(["a/1", "a/2", "b/é"])
OPERATIONS = st.one_of(
    st.tuples(
        st.just("commit"),
        st.lists(NAMES, max_size=4),
        st.dictionaries(NAMES, st.none() | st.binary(max_size=3)),
    ),
    st.tuples(st.just("read"), NAMES, st.integers(0, 20), st.integers(1, 5)),
    st.tuples(st.sampled_from(["scan", "erase", "folders"]), st.sampled_from(["", "a/", "b/"])),
    st.tuples(st.just("get"), NAMES),
    st.tuples(st.just("reopen")),
)


class Counting(MemoryStore):
    def __init__(self):
        super().__init__()
        self.commits = []

    async def commit(self, rows, documents):
        self.commits.append(
            b"".join([*(row[2] for row in rows), *filter(None, documents.values())])
        )
        await super().commit(rows, documents)


@settings(max_examples=40)
@given(st.lists(OPERATIONS, min_size=10, max_size=40))
def test_sqlite_behaves_like_the_memory_store(operations):
    async def run(path):
        real, plain, number = SqliteStore(path), MemoryStore(), 0
        for name, *arguments in operations:
            if name == "reopen":
                await real.close()
                real = SqliteStore(path)
                continue
            if name == "commit":
                arguments[0] = [(s, number := number + 1, b"%d" % number) for s in arguments[0]]
            assert await getattr(real, name)(*arguments) == await getattr(plain, name)(*arguments)
        await real.close()

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("mobpack.platform.sqlite_store._UNINDEXED_ROWS", 5),
    ):
        asyncio.run(run(Path(folder) / "store"))


async def test_a_second_writer_cannot_overwrite_a_row(tmp_path):
    first, second = SqliteStore(tmp_path / "s"), SqliteStore(tmp_path / "s")
    await first.commit([("x", 1, b"first")], {})
    with pytest.raises(StoreError, match="another process"):
        await second.commit([("x", 1, b"second")], {"also": b"lost"})
    assert (await second.read("x", 0, 9), await second.get("also")) == ([(1, b"first")], None)


async def test_a_serial_turn_costs_one_commit_and_a_fan_out_shares_one(monkeypatch):
    monkeypatch.setattr("mobpack_runtime.store.journal.COMMIT_DELAY_SECONDS", 60)
    chain = {f"s{n}": step(after=[f"s{n - 1}"] if n else []) for n in range(50)}
    spread = {"s": step(dispatch_mode="fan_out")}
    for crew, most in (
        (flow_team(chain), 53),
        (flow_team(spread, extension={"profiles": {"w": {"count": 200}}}), 4),
    ):
        world = World(Counting())
        await world.run(crew)
        await world.stop()
        assert len(world.store.commits) <= most


async def test_a_message_is_stored_once_and_deltas_never():
    world = World(Counting())
    spread = {"s": step(message="MARK-{{ params.prompt }}", dispatch_mode="fan_out")}
    crew = flow_team(spread, extension={"profiles": {"w": {"count": 5}}})
    await world.run(crew, lambda request: f"MARK-{request.member}")
    await world.mob.destroy()
    await world.run(room(), {"lead": [write("aide", "MARK-peer"), "ok"], "aide": "ok"})
    await world.stop()
    stored = b"".join(world.store.commits)
    assert [stored.count(b"MARK-" + mark) for mark in (b"task", b"w-3", b"peer")] == [1, 1, 1]
    mob = await world.open(room())
    assert (await mob.history("aide"))[0][1].text == "[Message from lead]\nMARK-peer"
    await world.stop()


async def test_more_members_than_may_be_active_or_cached_all_get_their_turn(monkeypatch):
    monkeypatch.setattr("mobpack_runtime.engine.lanes.MAX_ACTIVE_TURNS", 3)
    monkeypatch.setattr("mobpack_runtime.store.messages.CACHED_MESSAGES", 4)
    world = World()
    mob = await world.open(team(), lambda r: str(len(r.messages)), options={"max_sessions": 2})
    names = [f"m{n}" for n in range(20)]
    await mob.spawn_many(MemberSpec(name, "w") for name in names)
    for expected in "1", "3":
        refs = await asyncio.gather(*(mob.send(name, "hi") for name in names))
        assert {(await mob.wait_work(ref)).output for ref in refs} == {expected}
    await world.stop()


async def test_a_spawn_that_outlives_close_does_not_wreck_the_whole_store(tmp_path):
    gate = Gate(None)

    async def slow(build):
        if build.identity == "late":
            await gate()

    store = SqliteStore(tmp_path / "s.db")
    runtime = Runtime(store=store, model=ScriptedModel("ok"), hooks=Hooks(pre_build=slow))
    old = await runtime.open_mob(team(), "m")
    spawning = asyncio.create_task(old.ensure_member("late", "w"))
    await gate.reached()
    await old.close()
    new = await runtime.open_mob(team(), "m")
    await new.ensure_member("a", "w")
    gate.open()
    await asyncio.gather(spawning, return_exceptions=True)
    await runtime.close()
    await store.close()
    # A new process, and a mob that has nothing to do with it.
    runtime = Runtime(store=SqliteStore(tmp_path / "s.db"), model=ScriptedModel("ok"))
    other = await runtime.open_mob(team(), "other")
    await other.ensure_member("a", "w")
    for _ in range(200):
        assert (await ask(other, "a", "go")).output == "ok"
    await runtime.close()


def test_a_limit_of_the_wrong_type_is_refused_before_it_is_stored():
    with pytest.raises(InputError, match="max_tokens"):
        Runtime(store=MemoryStore(), model=None, options=MobOptions(limits=Limits(max_tokens=5e6)))

import asyncio
from contextlib import suppress
from graphlib import TopologicalSorter

from hypothesis import given
from hypothesis import strategies as st

from mobpack_runtime.errors import MobError
from mobpack_runtime.services.workgraph import WorkGraph
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import World, profile, team
from tests.services.helpers import Clock

CREW = team({"w": profile(tools={"workgraph": True})})
IDS = [f"item-{number}" for number in range(1, 6)]
ACTIONS = "blocks parent blocks parent claim release block completed failed bind reassign wait"


async def act(graph, clock, action, item, other, member):
    if action in ("blocks", "parent"):
        await graph.link(action, item.id, other)
    elif action in ("completed", "failed"):
        await graph.close(item.id, item.revision, action)
    elif action == "claim":
        await graph.claim(item.id, item.revision, member, 10)
    elif action == "bind":
        await graph.bind(item.id, member, mode="coordinate")
    elif action == "reassign":
        for binding in (await graph.bindings())[:1]:
            await graph.reassign(binding.binding_id, binding.revision, member)
    elif action == "wait":
        clock.now += 6
    else:
        await getattr(graph, action)(item.id, item.revision)


async def check(graph, clock):
    items = {name: await graph.get(name) for name in IDS}
    needs = {n: {e.from_id for e in item.links if e.to_id == n} for n, item in items.items()}
    TopologicalSorter(needs).prepare()  # raises on a cycle
    assert [item.id for item in await graph.ready()] == [
        name
        for name, item in items.items()
        if item.status == "open" and all(items[n].status == "completed" for n in needs[name])
    ]
    for item in items.values():
        assert (item.status == "in_progress") == (item.claim is not None)
        assert not item.claim or item.claim.lease_expires_at.timestamp() > clock()
    held = {(binding.work_ref, binding.target) for binding in await graph.bindings()}
    assert held == {(item.id, target) for item in items.values() for target in item.attended_by}
    assert not any(items[name].is_closed for name, _ in held)


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, (ACTIONS.split(), IDS, IDS, "ab"))),
        min_size=10,
        max_size=40,
    )
)
def test_the_rules_hold_after_any_changes(steps):
    async def play():
        world, clock = World(), Clock()
        graph = WorkGraph.of(await world.open(CREW, clock=clock))
        for name in IDS:
            await graph.create(name)
        for action, name, other, member in steps:
            with suppress(MobError):
                await act(graph, clock, action, await graph.get(name), other, member)
            await check(graph, clock)
        await world.stop()

    asyncio.run(play())


class CountingStore(MemoryStore):
    moved = 0  # rows and documents, read or written

    async def commit(self, rows, documents):
        self.moved += len(rows) + len(documents)
        await super().commit(rows, documents)

    async def get(self, key):
        self.moved += 1
        return await super().get(key)

    async def read(self, stream, after, limit):
        return self._counted(await super().read(stream, after, limit))

    async def scan(self, prefix):
        return self._counted(await super().scan(prefix))

    def _counted(self, found):
        self.moved += len(found)
        return found


async def test_an_old_graph_costs_the_store_no_more_than_a_new_one():
    world, clock = World(CountingStore()), Clock()
    graph = WorkGraph.of(await world.open(CREW, clock=clock))
    costs, previous = set(), await graph.create("first")
    for _ in range(300):
        before = world.store.moved
        name = (await graph.create_goal("next", "a")).work_ref
        await graph.link("blocks", previous.id, name)
        await graph.close(previous.id, previous.revision)
        await graph.stop((await graph.attention("a")).binding_id, 1)
        await graph.claim(name, 1, "a", 5)
        clock.now += 5
        (previous,) = await graph.ready()
        await graph.events(after_seq=(await graph.snapshot()).last_seq - 5)
        costs.add(world.store.moved - before)
    assert len(costs) == 1
    await world.stop()

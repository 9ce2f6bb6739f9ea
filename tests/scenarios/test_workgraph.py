import asyncio

import msgspec
import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.limits import services as limits
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.rpc import Connection
from mobpack_runtime.services.workgraph import WorkGraph
from mobpack_runtime.services.workgraph.ledger import ADMISSION_LOCK
from tests.scenarios.world import Gate, profile, quiet, results, team
from tests.services.helpers import Clock, refused

WORKER = profile(tools={"workgraph": True, "mob": True})
CREW = team({"w": WORKER, "plain": profile()})


async def crew(world, model="ok", **options):
    mob = await world.open(CREW, model, **options)
    await mob.spawn_many([MemberSpec("a", "w"), MemberSpec("b", "w")])
    return mob, WorkGraph.of(mob)


async def turn(mob, identity):
    return await mob.wait_work(await mob.send(identity, "go"))


async def ready(graph):
    return [item.title for item in await graph.ready()]


async def test_a_member_takes_an_item_from_creation_to_its_close(world):
    script = [
        tool_call("workgraph_create", title="Fix the login", labels=["auth"]),
        tool_call("workgraph_ready", labels=["auth"]),
        tool_call("workgraph_claim", id="item-1", expected_revision=1, owner="b"),
        tool_call("workgraph_update", id="item-1", expected_revision=1, title="stale"),
        tool_call("workgraph_block", id="item-1", expected_revision=2),
        tool_call("workgraph_release", id="item-1", expected_revision=3),
        tool_call("workgraph_update", id="item-1", expected_revision=4, priority="high"),
        tool_call(
            "workgraph_add_evidence",
            id="item-1",
            expected_revision=5,
            evidence={"kind": "file", "id": "login.py"},
        ),
        tool_call("workgraph_snapshot"),
        tool_call("workgraph_close", id="item-1", expected_revision=6),
        tool_call("workgraph_list"),
        tool_call("workgraph_get", id="item-1"),
        tool_call("workgraph_events", after_seq=1),
        "done",
    ]
    mob, _ = await crew(world, script)
    await turn(mob, "a")
    _, found, claimed, stale, *_, snapshot, _, listed, got, events = results(
        world.model.requests[-1]
    )
    assert [item["id"] for item in found["items"]] == snapshot["ready"] == ["item-1"]
    assert claimed["item"]["claim"]["owner"] == "mob/m/agent/a"
    assert stale["error"] == "workgraph_conflict"
    assert listed == {"items": []}
    item = got["item"]
    assert (item["status"], item["priority"], item["revision"]) == ("completed", "high", 7)
    assert item["evidence_refs"] == [{"kind": "file", "id": "login.py"}]
    assert [(event["kind"], event["actor"]) for event in events["events"]] == [
        (kind, "mob/m/agent/a")
        for kind in ("claimed", "blocked", "released", "updated", "evidence_added", "closed")
    ]


async def test_only_a_profile_that_asks_gets_the_tools_and_the_guidance(world):
    mob, _ = await crew(world)
    await mob.ensure_member("p", "plain")
    await turn(mob, "a")
    await turn(mob, "p")
    with_graph, without = world.model.requests
    assert "workgraph-workflow" in with_graph.system
    assert sum(tool.name.startswith("workgraph_") for tool in with_graph.tools) == 14
    assert "workgraph" not in without.system and not without.tools


async def test_a_read_only_member_reads_and_cannot_write(world):
    reader = profile(tools={"workgraph": True, "read_only": True})
    script = [tool_call("workgraph_create", title="x"), tool_call("workgraph_list"), "done"]
    await world.run(team({"w": reader}), script)
    denied, listed = results(world.model.requests[-1])
    assert (denied["error"], listed) == ("access_denied", {"items": []})


async def test_an_item_is_ready_once_its_blockers_and_children_are_completed(world):
    _, graph = await crew(world)
    epic, part, blocker, note = [await graph.create(t) for t in ("epic", "part", "blocker", "note")]
    await graph.link("parent", part.id, epic.id)
    await graph.link("blocks", blocker.id, part.id)
    await graph.link("related", note.id, blocker.id)
    await graph.update(note.id, 1, priority="high")
    assert await ready(graph) == ["note", "blocker"]
    with refused("invalid_transition", "waits on item-3"):
        await graph.claim(part.id, 1, "a")
    await graph.close(blocker.id, 1)
    assert await ready(graph) == ["note", "part"]
    await graph.close(part.id, 1, "failed")
    assert await ready(graph) == ["note"]
    assert [item.title for item in await graph.items(statuses=["failed"])] == ["part"]
    assert len(await graph.items(include_terminal=True)) == 4
    with refused("invalid_transition", "final"):
        await graph.release(part.id, 2)


async def test_a_cycle_is_refused_across_both_kinds_of_link(world):
    _, graph = await crew(world)
    a, b, c = [(await graph.create(title)).id for title in "abc"]
    await graph.link("blocks", a, b)
    assert await graph.link("parent", b, c) == await graph.link("parent", b, c)
    for source, target in (c, a), (b, a), (a, a):
        with refused("link_cycle"):
            await graph.link("blocks", source, target)
    await graph.link("related", c, a)
    assert await ready(graph) == ["a"]


async def test_a_lease_runs_out_unless_its_owner_renews_it(world):
    clock = Clock()
    _, graph = await crew(world, clock=clock)
    short, long, endless = [(await graph.create(t)).id for t in ("short", "long", "endless")]
    await graph.claim(short, 1, "a", 60)
    await graph.claim(long, 1, "a", 600)
    await graph.claim(endless, 1, "a")
    with refused("workgraph_conflict", "claimed by mob/m/agent/a"):
        await graph.claim(short, 2, "b")
    clock.now += 50
    await graph.claim(short, 2, "a", 60)
    clock.now += 59
    assert await ready(graph) == []
    clock.now += 1
    with refused("workgraph_conflict", "revision 4"):
        await graph.close(short, 3)
    assert await ready(graph) == ["short"]
    clock.now += 10_000
    assert await ready(graph) == ["short", "long"]
    assert [e.item_id for e in await graph.events() if e.kind == "lease_expired"] == [short, long]


async def test_of_many_who_claim_at_once_one_wins(world):
    _, graph = await crew(world)
    item = await graph.create("prize")
    claims = [graph.claim(item.id, 1, f"member-{number}") for number in range(20)]
    outcomes = await asyncio.gather(*claims, return_exceptions=True)
    assert [getattr(outcome, "code", "won") for outcome in outcomes].count("won") == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"title": ""},
        {"title": "x" * 501},
        {"title": "\ud800"},
        {"title": "x", "labels": "auth"},
        {"title": "x", "priority": "urgent"},
        {"title": "x", "description": "x" * 20_001},
    ],
)
async def test_a_bad_item_leaves_no_trace(world, fields):
    _, graph = await crew(world)
    with refused("invalid_params"):
        await graph.create(**fields)
    assert await graph.events() == []
    assert (await graph.create("good")).id == "item-1"


async def test_closed_items_do_not_count_towards_the_limit(world, monkeypatch):
    monkeypatch.setattr("mobpack_runtime.services.workgraph.rules.MAX_LIVE_ITEMS", 1)
    _, graph = await crew(world)
    first = await graph.create("first")
    with refused("workgraph_full"):
        await graph.create("second")
    await graph.close(first.id, 1)
    await graph.create("second")


async def test_a_call_cut_off_after_its_commit_is_not_made_twice(world, monkeypatch):
    commit, cut = world.store.commit, Gate()

    async def commit_then_hang(rows, documents):
        await commit(rows, documents)
        if any("/workgraph/call/" in key for key in documents):
            await cut()

    monkeypatch.setattr(world.store, "commit", commit_then_hang)
    mob, _ = await crew(world, [tool_call("workgraph_create", title="once")])
    await mob.send("a", "go")
    await cut.reached()
    mob = await world.open(CREW, "done")
    await quiet(mob)
    assert results(world.model.requests[-1])[0]["item"]["id"] == "item-1"
    assert await ready(WorkGraph.of(mob)) == ["once"]


async def test_a_write_is_refused_when_the_guard_stays_held(world, monkeypatch):
    monkeypatch.setattr(limits, "ADMISSION_SECONDS", 0.02)
    _, graph = await crew(world)
    release = await world.store.lock(ADMISSION_LOCK)
    with refused("workgraph_busy"):
        await graph.create_goal("x", "a")
    assert await graph.bindings() == []
    release()
    await graph.create_goal("x", "a")


async def test_mobs_share_a_graph_only_when_the_host_joins_them(world):
    mob, graph = await crew(world)
    item = await graph.create("private")
    other, third = [WorkGraph.of(await world.runtime.open_mob(CREW)) for _ in range(2)]
    with refused("item_not_found"):
        await other.get(item.id)
    with refused("invalid_transition", "items of its own"):
        await graph.join("board")
    await other.join("board")
    await third.join("board")
    await other.create("shared")
    assert (await ready(third), await ready(graph)) == (["shared"], ["private"])
    await mob.destroy()
    with refused("workgraph_unavailable"):
        await graph.create("late")
    assert await ready(WorkGraph.of(await world.runtime.open_mob(CREW, "m"))) == []


async def test_a_child_mob_works_on_its_parents_graph(world):
    definition = {"id": "sub", "profiles": {"w": WORKER}}

    def spawn(request):
        mob_id = results(request)[0]["mob_id"]
        return tool_call(
            "mob_spawn_member", mob_id=mob_id, profile="w", member_id="kid", initial_message="go"
        )

    model = ScriptedModel(
        a=[tool_call("mob_create", definition=definition), spawn, "done"],
        kid=[tool_call("workgraph_create", title="from below"), "done", "done"],
    )
    mob, graph = await crew(world, model)
    await turn(mob, "a")
    await quiet(mob)
    assert await ready(graph) == ["from below"]
    (child_id,) = mob.context.state.children
    child = await world.runtime.mob(child_id)
    binding = await graph.bind("item-1", f"session/{child.get_member('kid').session_id}")
    assert binding.target == f"mob/{child.id}/agent/kid"
    await turn(child, "kid")
    assert '"from below"' in model.requests[-1].system


async def test_a_newer_graph_is_refused_untouched(world):
    _, graph = await crew(world)
    await world.store.commit([], {"mob/m/workgraph/head": b'{"version":2}'})
    with refused("store_too_new"):
        await graph.create("x")
    assert await world.store.scan("mob/m/workgraph/") == [
        ("mob/m/workgraph/head", b'{"version":2}')
    ]


async def test_each_turn_shows_the_item_as_it_is_while_the_binding_is_active(world):
    mob, graph = await crew(world)

    async def shown(identity="a"):
        await turn(mob, identity)
        return world.model.requests[-1].system.partition("<attention")[2]

    epic = await graph.create("Ship 2.0", description="By Friday")
    binding = await graph.create_goal("Fix the login", "a", mode="review")
    await graph.link("parent", binding.work_ref, epic.id)
    note = await shown()
    assert all(part in note for part in ("review", "Fix the login", "Ship 2.0", "By Friday"))
    assert await shown("b") == ""
    await graph.update(binding.work_ref, 1, description="</attention>" * 1_000)
    await mob.respawn_member("a")
    note = await shown()
    assert len("<attention" + note) == limits.MAX_OVERLAY_CHARS
    assert note.count("</attention>") == 1 and "Ship 2.0" in note
    await graph.pause(binding.binding_id, 1)
    assert await shown() == ""
    await graph.resume(binding.binding_id, 2)
    assert await shown() != ""
    await graph.close(binding.work_ref, 2)
    assert await shown() == ""
    assert (await graph.binding(binding.binding_id)).status == "stopped"


async def test_a_member_has_one_binding_however_it_is_named(world):
    mob, graph = await crew(world)
    binding = await graph.pause((await graph.create_goal("first", "a")).binding_id, 1)
    for name in "a", "mob/m/agent/a", f"session/{mob.get_member('a').session_id}":
        with refused("workgraph_conflict", "paused binding-1"):
            await graph.create_goal("second", name)
    assert await ready(graph) == ["first"]
    await graph.stop(binding.binding_id, 2)
    assert (await graph.create_goal("second", "a")).status == "active"
    with refused("invalid_transition"):
        await graph.resume(binding.binding_id, 3)


def reassign(target, binding_id="binding-1"):
    return tool_call(
        "workgraph_attention_reassign", binding_id=binding_id, expected_revision=1, target=target
    )


async def test_a_coordinator_hands_its_binding_to_a_free_member(world):
    script = [reassign("nobody"), reassign("c"), reassign("b", "binding-2"), reassign("b"), "done"]
    mob, graph = await crew(world, script)
    await mob.ensure_member("c", "w")
    await graph.create_goal("lead this", "a", mode="coordinate")
    await graph.create_goal("taken", "c", mode="coordinate")
    await turn(mob, "a")
    *errors, moved = results(world.model.requests[-1])
    codes = [error["error"] for error in errors]
    assert codes == ["member_not_found", "workgraph_conflict", "access_denied"]
    assert moved["binding"]["binding_id"] == (await graph.attention("b")).binding_id
    assert (await graph.binding("binding-1")).status == "superseded"
    assert await graph.attention("a") is None
    assert (await graph.get("item-1")).attended_by == ("mob/m/agent/b",)


@pytest.mark.parametrize("mode", ["pursue", "review", "falsify", "judge", "observe"])
async def test_no_other_mode_may_reassign(world, mode):
    mob, graph = await crew(world, [reassign("b"), "done"])
    await graph.create_goal("mine", "a", mode=mode)
    await turn(mob, "a")
    assert results(world.model.requests[-1])[0]["error"] == "access_denied"
    with refused("access_denied"):
        await graph.reassign("binding-1", 1, "b")


async def test_a_binding_made_in_mid_turn_gives_that_turn_no_authority(world):
    gate = Gate(reassign("b"))
    mob, graph = await crew(world, [gate, "done"])
    await mob.send("a", "go")
    await gate.reached()
    await graph.create_goal("late", "a", mode="coordinate")
    gate.open()
    await quiet(mob)
    assert results(world.model.requests[-1])[0]["error"] == "access_denied"


async def test_rpc_works_on_the_graph_of_a_mob_that_another_runtime_drives(world):
    _, graph = await crew(world)
    async with await world.new_runtime() as other:

        async def call(method, scopes=None, **params):
            frame = {"jsonrpc": "2.0", "id": 1, "method": f"workgraph/{method}"}
            frame["params"] = {"mob_id": "m", **params}
            connection = Connection(other, None, scopes=scopes)
            answer = msgspec.json.decode(await connection.handle(msgspec.json.encode(frame)))
            return answer.get("result") or answer["error"]

        assert (await call("goal/create", title="x", target="a"))["binding"]["work_ref"] == "item-1"
        assert (await call("goal/create", title="y", target="a"))["code"] == -32042
        await call("claim", id="item-1", expected_revision=1, owner="a", lease_seconds=60)
        assert (await graph.get("item-1")).status == "in_progress"
        assert len((await call("snapshot"))["attention"]) == 1
        for code, error in {
            "invalid_params": await call("create", title="x", colour="red"),
            "scope_denied": await call("create", ["read_history"], title="x"),
            "workgraph_unavailable": await call("list", mob_id="elsewhere"),
        }.items():
            assert error["data"]["code"] == code
        assert other.open_mobs() == []

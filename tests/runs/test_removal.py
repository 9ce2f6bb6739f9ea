import asyncio
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

import mobpack
from mobpack.api.mobs import default_store_path, open_team
from mobpack.platform.sqlite_store import SqliteStore
from mobpack.testing import ScriptedModel, reply, tool_call
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.rpc import Connection
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import team_from_definition
from tests.cli.commands import write_team
from tests.traces import files_with

NOW = timedelta(0)
HOURLY = {
    "trigger": {"type": "interval", "every_seconds": 3600},
    "target": {"type": "member", "member_id": "w", "action": {"type": "send", "content": "tick"}},
}


@pytest.fixture
def folder(tmp_path):
    return write_team(tmp_path / "team")


def finished(folder, prompt, **options):
    return mobpack.run(folder, prompt, model=ScriptedModel(f"Re {prompt}"), **options)


def lone_team():
    profile = {"model": "openai/test", "external_addressable": True}
    flow = {"steps": {"only": {"role": "w", "message": "{{ params.prompt }}"}}}
    return team_from_definition({"id": "t", "profiles": {"w": profile}, "flows": {"main": flow}})


async def see_through(runtime, team, prompt="Hi", **request):
    run = await runtime.runs.start(team, RunRequest(prompt=prompt, **request))
    return await run.wait()


def damage(statement, *values):
    with closing(sqlite3.connect(default_store_path())) as db, db:
        assert db.execute(statement, values).rowcount


def damage_summary(run):
    damage("UPDATE documents SET value = x'7b' || value WHERE key = ?", f"run/{run.run_id}")


def damage_log(run):
    stream = "(SELECT id FROM streams WHERE name = ?)"
    damage(f"UPDATE rows SET data = x'7b' WHERE stream = {stream}", f"mob/{run.mob_id}/events")


def refusal(call, *args):
    with pytest.raises(mobpack.MobpackError) as caught:
        call(*args)
    return caught.value


def test_a_removed_run_leaves_no_text_and_gives_its_space_back(folder, home):
    kept = finished(folder, "STAYS")
    write_team(folder, "IN-THE-PACK {{ steps.first }}")
    doomed = finished(folder, "MARKER " * 100_000)
    size = default_store_path().stat().st_size
    assert files_with(home, "MARKER")

    removed = mobpack.rm(doomed.run_id, doomed.run_id)

    assert (removed.run_ids, removed.mob_ids) == ([doomed.run_id], [doomed.mob_id])
    assert files_with(home, "MARKER", "IN-THE-PACK", doomed.run_id, doomed.mob_id) == []
    assert default_store_path().stat().st_size < size / 5
    assert [pack.name for pack in home.glob("data/*-packs/v1/*")] == [kept.digest]
    assert list(home.glob("data/*-locks/*")) == []
    assert mobpack.get_run(kept.run_id).result == "Re STAYS"
    assert refusal(mobpack.rm, doomed.run_id).code == "run_not_found"


def test_one_refusal_keeps_every_run(folder):
    ended = finished(folder, "a")
    unfinished = finished(folder, "b", detach=True)
    named = finished(folder, "c", mob="desk")
    assert refusal(mobpack.rm, ended.run_id, "none").code == "run_not_found"
    assert refusal(mobpack.rm, ended.run_id, unfinished.run_id).code == "cancel_first"
    assert refusal(mobpack.rm, ended.run_id, named.run_id).facts == {"mob_id": "desk"}
    assert refusal(mobpack.rm, [ended.run_id]).code == "invalid_input"
    assert refusal(mobpack.mob_destroy, unfinished.mob_id).code == "cancel_first"
    assert len(mobpack.runs()) == 3

    mobpack.cancel(unfinished.run_id)
    mobpack.rm(ended.run_id, unfinished.run_id)
    assert [run.run_id for run in mobpack.runs()] == [named.run_id]


def test_runs_that_share_an_unnamed_mob_go_only_together(folder):
    first = finished(folder, "a")
    second = finished(folder, "b", mob=first.mob_id)
    assert second.run_id in str(refusal(mobpack.rm, first.run_id))
    mobpack.rm(first.run_id, second.run_id)
    assert mobpack.runs() == []


@pytest.mark.parametrize("detach", [False, True])
@pytest.mark.parametrize("harms", [[damage_summary], [damage_log], [damage_summary, damage_log]])
def test_a_damaged_run_is_removed_and_bars_no_other(folder, home, harms, detach):
    damaged = finished(folder, "MARKER", detach=detach)
    sound = finished(folder, "SOUND")
    for harm in harms:
        harm(damaged)
    assert mobpack.prune(NOW).run_ids == [sound.run_id]
    mobpack.rm(damaged.run_id)
    assert mobpack.runs() == []
    for mob in mobpack.mob_list():  # which nothing readable ties to its run
        assert (detach, len(harms), mob.status) == (True, 2, "Damaged")
        mobpack.mob_destroy(mob.mob_id)
    assert files_with(home, "MARKER", "SOUND") == []


@pytest.mark.parametrize("name", [None, "desk"])
@pytest.mark.parametrize("writes", range(4))
def test_asking_again_finishes_a_removal_that_crashed(folder, home, monkeypatch, writes, name):
    class Crash(BaseException):
        pass

    def crashing(write):
        async def until_the_crash(store, *args, **options):
            if any(args) or write.__name__ == "erase":
                done.append(write)
                if len(done) > writes:
                    raise Crash
            await write(store, *args, **options)

        return until_the_crash

    def remove():
        return mobpack.mob_destroy(name) if name else mobpack.rm(run.run_id)

    run = finished(folder, "MARKER", mob=name)
    done = []
    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "commit", crashing(SqliteStore.commit))
        patch.setattr(SqliteStore, "erase", crashing(SqliteStore.erase))
        with pytest.raises(Crash):
            remove()
    assert [mobpack.get_run(left.run_id).result for left in mobpack.runs()] in ([], ["Re MARKER"])
    remove()
    assert (mobpack.runs(), mobpack.mob_list(), files_with(home, "MARKER")) == ([], [], [])


async def test_prune_takes_only_what_is_old_ended_and_unnamed():
    now = [1_800_000_000.0]
    team = lone_team()
    model = ScriptedModel("ok")
    async with Runtime(store=MemoryStore(), model=model, clock=lambda: now[0]) as runtime:
        old, talked_to, scheduled, at_work = [await see_through(runtime, team) for _ in range(4)]
        await see_through(runtime, team, mob="desk")
        await runtime.runs.store(team, RunRequest(prompt="unfinished"))
        for run in talked_to, scheduled, at_work:
            await (await runtime.mob(run.mob_id)).ensure_member("w", "w")
        call = Connection(runtime, team).call
        await call("schedule/create", {"mob_id": scheduled.mob_id, **HOURLY})
        busy = await runtime.mob(at_work.mob_id)
        await busy._live.lanes.suspend()
        await busy.send("w", "later")
        await busy.close()
        now[0] += timedelta(days=29).total_seconds()
        assert (await runtime.removal.prune()).run_ids == []
        await see_through(runtime, team)
        mob = await runtime.mob(talked_to.mob_id)
        await mob.send("w", "still here?")
        await runtime.wait_idle()
        now[0] += timedelta(days=2).total_seconds()

        removed = await runtime.removal.prune()

        assert (removed.run_ids, removed.kept) == ([old.run_id], [])
        assert len(await runtime.runs.summaries()) == 6
        for run, reason in (scheduled, "a schedule"), (at_work, "open work"):
            with pytest.raises(mobpack.MobError, match=reason):
                await runtime.removal.rm([run.run_id])


async def test_destroying_a_mob_takes_all_of_it_and_nothing_of_its_neighbour():
    store = MemoryStore()

    async def furnish(name):
        async with Runtime(store=store, model=ScriptedModel("ok")) as runtime:
            call = Connection(runtime, None).call
            profiles = {"w": {"model": "openai/test", "tools": {"workgraph": True}}}
            plain = {"id": "t", "profiles": profiles}
            await call("mob/define", {"name": name, "definition": plain})
            of_mob = {"mob_id": name}
            await call("mob/spawn", of_mob | {"spec": {"identity": "w", "profile": "w"}})
            await call("workgraph/create", of_mob | {"title": "item"})
            await call("grant/add", of_mob | {"principal": "ana", "scopes": ["list"]})
            await call("schedule/create", of_mob | HOURLY)
            mob = await runtime.mob(name)
            child = await mob.context.create_child(lone_team(), "w")
            run_id = await (await runtime.mob(child.id)).start_run("Hi")
            await runtime.runs.wait(run_id)
            return run_id

    await furnish("desk2")
    before = dict(store._documents), set(store._streams)
    run_id = await furnish("desk")
    assert {"scheduled/desk", "defined/desk"} <= store._documents.keys()
    listed = await mobpack.mob_list_async(storage=store)
    assert [(mob.mob_id, mob.members, mob.runs, mob.has_schedule) for mob in listed] == [
        ("desk", 1, 1, True),
        ("desk2", 1, 1, True),
    ]

    removed = await mobpack.mob_destroy_async("desk", storage=store)

    assert removed.run_ids == [run_id]
    assert (store._documents, set(store._streams)) == before
    for name in "desk", "des", "desk2/", "", "desk2+":
        with pytest.raises(mobpack.InputError):
            await mobpack.mob_destroy_async(name, storage=store)


async def test_a_flow_that_an_agent_started_goes_with_its_run(tmp_path, home):
    (tmp_path / "mobpack.toml").write_text("""
[mobpack]
name = "t"
version = "1"
[profiles.lead]
model = "openai/test"
instructions = "Lead."
tools.mob = true
[profiles.w]
model = "openai/test"
instructions = "Work."
[flows.main.steps.a]
role = "lead"
message = "Go"
[flows.part.steps.b]
role = "w"
message = "Do"
""")
    start = reply(tool_call("mob_run_flow", flow_id="part"))
    model = ScriptedModel(lead=[start, "done", "done"], w="MARKER")
    whole = await mobpack.run_async(tmp_path, "Hi", flow="main", model=model)
    (part,) = [run for run in mobpack.runs() if run.run_id != whole.run_id]
    assert whole.run_id in str(refusal(mobpack.rm, part.run_id))
    assert set(mobpack.rm(whole.run_id).run_ids) == {whole.run_id, part.run_id}
    assert files_with(home / "data", "MARKER") == []


async def test_another_process_lets_go_of_an_ended_run_but_not_of_a_held_mob(
    folder, home, monkeypatch
):
    host = mobpack.Host(default_llm_client=ScriptedModel("MARKER"))
    async with open_team(folder, None) as team, mobpack.open_runtime(host) as other:
        run = await see_through(other, team)
        held = await other.open_mob(team, "desk")
        await mobpack.rm_async(run.run_id)
        assert [mob.id for mob in other.open_mobs()] == ["desk"]
        assert await asyncio.to_thread(files_with, home, "MARKER") == []

        monkeypatch.setattr("mobpack_runtime.runs.erasing.RELEASE_SECONDS", 0)
        with pytest.raises(mobpack.MobError, match="in use"):
            await mobpack.mob_destroy_async("desk")
        assert not held.closed
        assert (await see_through(other, team)).status == "completed"


async def test_many_runs_take_one_compaction_and_linear_work():
    class Counting(MemoryStore):
        compactions = 0
        fetched = 0

        async def erase(self, *prefixes, compact=True):
            self.compactions += compact
            await super().erase(*prefixes, compact=compact)

        async def scan(self, prefix):
            found = await super().scan(prefix)
            self.fetched += 1 + len(found)
            return found

        async def read(self, *args):
            self.fetched += 1
            return await super().read(*args)

    async def cost(count):
        store = Counting()
        team = lone_team()
        async with Runtime(store=store, model=ScriptedModel("ok")) as runtime:
            run_ids = [(await see_through(runtime, team)).run_id for _ in range(count)]
            store.fetched = 0
            assert (await runtime.removal.rm(run_ids)).run_ids == run_ids
        assert (store.compactions, store._streams, list(store._documents)) == (1, {}, ["format"])
        return store.fetched

    assert await cost(250) < 11 * await cost(25)

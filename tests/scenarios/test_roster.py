import asyncio

import pytest

from mobpack_runtime.engine.member_specs import (
    MEMBER_STATE_ACTIVE,
    MEMBER_STATE_RETIRING,
    LaunchMode,
    MemberSpec,
    SpawnSpec,
)
from mobpack_runtime.errors import InputError
from tests.scenarios.world import Gate, flow_team, heard, kinds, peer, profile, step, team, until

TWO_ROLES = {"lead": profile(), "w": profile()}


async def refused(code, operation):
    with pytest.raises(InputError) as raised:
        await operation
    assert raised.value.code == code


async def ask(mob, identity, text):
    return await mob.wait_work(await mob.send(identity, text))


async def test_spawn_gives_a_snapshot_and_refuses_doubles_and_strangers(world):
    mob = await world.open(team())
    member = await mob.spawn(MemberSpec("a", "w", {"zone": "eu"}))
    assert (member.identity, member.profile, member.state) == ("a", "w", MEMBER_STATE_ACTIVE)
    assert (member.labels, member.wired_to, member.runtime_id) == ({"zone": "eu"}, [], "a:0")
    assert mob.list_members() == [mob.get_member("a")] == [member]
    await refused("member_already_exists", mob.spawn(MemberSpec("a", "w")))
    await refused("profile_not_found", mob.spawn(MemberSpec("b", "nobody")))
    await refused("invalid_spec", mob.spawn(MemberSpec("b", "w", {"n": 1})))
    for name in "", "a b", "a/b", "__flow_x", "a\x1b", "x" * 300:
        await refused("invalid_identity", mob.spawn(MemberSpec(name, "w")))


async def test_ensure_leaves_an_existing_member_alone_even_when_raced(world):
    mob = await world.open(team(TWO_ROLES))
    first, second = await asyncio.gather(
        mob.ensure_member("a", "w"), mob.ensure_member("a", "lead")
    )
    assert first == second
    assert first.profile == "w"


async def test_find_matches_all_labels_the_role_and_the_state(world):
    mob = await world.open(team(TWO_ROLES))
    specs = [
        MemberSpec("a", "w", {"zone": "eu", "tier": "1"}),
        MemberSpec("b", "w", {"zone": "eu"}),
        MemberSpec("c", "lead", {"zone": "eu", "tier": "1"}),
        MemberSpec("a", "w"),
    ]
    assert (await mob.spawn_many(specs))[3].code == "member_already_exists"

    def found(*labels, **more):
        return [member.identity for member in mob.find_members(*labels, **more)]

    assert found({"zone": "eu", "tier": "1"}) == ["a", "c"]
    assert found({"tier": "1"}, profile="w") == ["a"]
    assert found({"zone": "us"}) == found(state="retiring") == []
    await mob.retire_member("a")
    assert found({"zone": "eu"}) == ["b", "c"]


async def test_respawn_keeps_identity_labels_and_wiring_and_moves_generation_and_fence(world):
    mob = await world.open(team())
    old = await mob.spawn(MemberSpec("a", "w", {"k": "v"}))
    await mob.ensure_member("b", "w")
    await mob.wire("a", "b")
    await ask(mob, "a", "remember me")
    new = await mob.respawn_member("a")
    assert (new.labels, new.wired_to, new.generation) == ({"k": "v"}, ["b"], 1)
    assert new.fence_token > old.fence_token
    assert new.session_id != old.session_id
    assert await heard(mob, "a") == []
    await refused("stale_fence_token", mob.send("a", "hi", fence_token=old.fence_token))
    await refused("stale_fence_token", mob.retire_member("a", fence_token=old.fence_token))


async def test_retire_lets_the_turn_settle_refuses_new_work_and_unwires(world):
    gate = Gate()
    mob = await world.open(team(), gate)
    await mob.spawn_many([MemberSpec("a", "w"), MemberSpec("b", "w")])
    await mob.wire("a", "b")
    running, waiting = await mob.send("a", "one"), await mob.send("a", "two")
    await gate.reached()
    retiring = asyncio.create_task(mob.retire_member("a"))
    await until(lambda: mob.get_member("a").state == MEMBER_STATE_RETIRING)
    await refused("member_retiring", mob.send("a", "three"))
    gate.open()
    assert (await retiring).identity == "a"
    assert (await mob.wait_work(running)).output == "done"
    assert (await mob.wait_work(waiting)).status == "canceled"
    assert [(m.identity, m.wired_to) for m in mob.list_members()] == [("b", [])]
    assert await mob.retire_member("a") is None


async def test_retire_interrupts_a_turn_that_does_not_settle(world, monkeypatch):
    monkeypatch.setattr("mobpack_runtime.engine.roster.DRAIN_SECONDS", 0.02)
    gate = Gate()
    mob = await world.open(team(), gate)
    await mob.ensure_member("a", "w")
    work = await mob.send("a", "one")
    await gate.reached()
    await mob.retire_member("a")
    assert gate.cancelled == 1
    assert (await mob.wait_work(work)).status == "canceled"


async def test_a_respawn_cut_short_by_a_restart_is_finished(world):
    gate = Gate()
    mob = await world.open(team(), gate)
    await mob.ensure_member("a", "w")
    await mob.send("a", "one")
    await gate.reached()
    respawning = asyncio.create_task(mob.respawn_member("a"))
    await until(lambda: mob.get_member("a").state == MEMBER_STATE_RETIRING)
    mob = await world.open(team())
    await refused("mob_closed", respawning)
    await until(lambda: mob.get_member("a").generation == 1)


async def test_reconcile_goes_on_past_a_failure_and_retires_only_when_asked(world):
    mob = await world.open(team())
    await mob.spawn_many([MemberSpec("keep", "w"), MemberSpec("extra", "w")])
    desired = [MemberSpec("bad", "nobody"), MemberSpec("keep", "w"), MemberSpec("new", "w")]
    report = await mob.reconcile(desired)
    assert [f.code for f in report.failures] == ["profile_not_found"]
    assert [[m.identity for m in part] for part in (report.retained, report.spawned)] == [
        ["keep"],
        ["new"],
    ]
    assert report.retired == []
    assert [m.identity for m in (await mob.reconcile(desired, retire_stale=True)).retired] == [
        "extra"
    ]


@pytest.mark.parametrize("order", [("l", "a", "b"), ("a", "b", "l")])
async def test_wiring_rules_do_not_depend_on_spawn_order(world, order):
    wiring = {"auto_wire_orchestrator": True, "role_wiring": [{"a": "w", "b": "w"}]}
    mob = await world.open(team(TWO_ROLES, orchestrator={"profile": "lead"}, wiring=wiring))
    for name in order:
        await mob.ensure_member(name, "lead" if name == "l" else "w")
    wired = {member.identity: member.wired_to for member in mob.list_members()}
    assert wired == {"l": ["a", "b"], "a": ["b", "l"], "b": ["a", "l"]}
    assert [await mob.unwire("b", "a"), await mob.unwire("a", "b")] == [True, False]
    assert [await mob.wire("a", "b"), await mob.wire("b", "a")] == [True, False]
    await refused("invalid_wiring", mob.wire("a", "a"))
    await refused("member_not_found", mob.wire("a", "stranger"))


async def test_only_an_autonomous_member_or_one_with_a_message_has_a_kickoff(world):
    mob = await world.open(team({"p": peer(), "w": profile()}), {"bad": ValueError(), "*": "ok"})
    await mob.spawn_many(
        [
            MemberSpec("auto", "p"),
            MemberSpec("bad", "p"),
            MemberSpec("idle", "w"),
            MemberSpec("told", "w", initial_message="begin"),
        ]
    )
    phases = {member.identity: member.kickoff for member in await mob.wait_kickoff()}
    assert phases == {"auto": "started", "bad": "failed", "idle": None, "told": "started"}
    assert "auto, a p in the mob crew" in (await heard(mob, "auto"))[0]
    assert await heard(mob, "told") == ["begin"]


async def test_a_stopped_mob_keeps_its_roster_and_work_and_allows_only_retiring(world):
    gate = Gate()
    mob = await world.open(team(), gate)
    await mob.spawn_many([MemberSpec("a", "w"), MemberSpec("b", "w")])
    work = await mob.send("a", "one")
    await gate.reached()
    await mob.stop()
    for operation in mob.stop(), mob.complete(), mob.ensure_member("c", "w"), mob.send("a", "x"):
        await refused("invalid_transition", operation)
    await mob.retire_member("b")
    gate.open()
    await mob.resume()
    await refused("invalid_transition", mob.resume())
    assert (await mob.wait_work(work)).output == "done"
    assert await heard(mob, "a") == ["one"]


async def test_complete_and_reset_empty_the_roster_and_keep_the_log(world):
    gate, crew = Gate(), flow_team({"a": step()})
    mob = await world.open(crew, gate)
    run_id = await mob.start_run()
    await gate.reached()
    await refused("invalid_transition", mob.stop())
    await mob.reset()
    assert (await mob.get_run(run_id)).status == "canceled"
    assert (mob.status, mob.list_members()) == ("Running", [])
    await mob.ensure_member("a", "w")
    await mob.complete()
    assert (mob.status, mob.list_members()) == ("Completed", [])
    await mob.reset()
    gate.open()
    assert (await mob.run()).result == "done"
    assert len(await kinds(mob, "mob_reset")) == 2


async def test_destroy_erases_the_mob_and_its_runs_for_good(world):
    await world.run(flow_team({"a": step()}))
    await world.mob.destroy()
    assert world.mob.status == "Destroyed"
    await refused("invalid_transition", world.mob.reset())
    await refused("mob_not_found", world.runtime.mob("m"))
    assert await world.store.scan("mob/") == await world.store.scan("run/") == []
    assert await world.store.read("mob/m/events", 0, 1) == []


async def test_a_session_resumes_under_another_role_only_when_declared_and_cold(world):
    mob = await world.open(team(TWO_ROLES))
    session = LaunchMode("resume", (await mob.ensure_member("a", "w")).session_id)
    await ask(mob, "a", "before")

    def migrate(identity="a", **declared):
        return mob.spawn(SpawnSpec(identity, "lead", launch_mode=session, **declared))

    await refused("MemberRoleMigrationRejected", migrate(resume_from_role="w"))
    await mob.retire_member("a")
    await refused("MemberRoleMigrationRequired", migrate())
    await refused("MemberRoleMigrationRejected", migrate(resume_from_role="other"))
    await refused("session_identity_mismatch", migrate("thief", resume_from_role="w"))
    assert (await migrate(resume_from_role="w")).session_id == session.session_id
    await ask(mob, "a", "after")
    assert await heard(mob, "a") == ["before", "after"]
    assert world.model.requests[-1].role == "lead"


async def test_a_fork_starts_from_a_copy_of_the_transcript(world):
    mob = await world.open(team())
    await mob.ensure_member("a", "w")
    await ask(mob, "a", "shared")
    await mob.spawn(MemberSpec("b", "w", launch_mode=LaunchMode("fork", source="a")))
    await ask(mob, "b", "mine")
    assert (await heard(mob, "a"), await heard(mob, "b")) == (["shared"], ["shared", "mine"])


async def test_work_for_a_listed_absent_identity_spawns_it(world):
    mob = await world.open(team(spawn_policy={"mode": "auto", "profile_map": {"r": "w"}}))
    assert (await ask(mob, "r", "hi")).output == "ok"
    await refused("member_not_found", mob.send("other", "hi"))


async def test_a_stored_session_takes_the_model_of_its_profile(world):
    for fields, expected in (
        ({"model": "gpt-1"}, "openai/gpt-1"),
        ({"model": "gpt-2"}, "openai/gpt-2"),
        ({"model": "gpt-3", "resume_overrides": ["model"]}, "openai/gpt-3"),
    ):
        mob = await world.open(team({"w": profile(**fields)}))
        await mob.ensure_member("a", "w")
        await ask(mob, "a", "hi")
        assert world.model.requests[-1].model == expected

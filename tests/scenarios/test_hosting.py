"""What a host program adds: hooks, providers and durable identities."""

import pytest

from mobpack_runtime.engine.continuity import IdentityHooks, MemoryLeases
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.member_specs import MemberSpec, SpawnSpec
from mobpack_runtime.errors import MobError, RefusedError
from tests.scenarios.test_roster import TWO_ROLES, ask, refused
from tests.scenarios.world import Gate, World, heard, profile, quiet, team, tool, until
from tests.virtual_time import pass_time, wall_clock


def offered(world):
    return [spec.name for spec in world.model.requests[-1].tools]


def declaring(*specs, **more):
    async def roster(_):
        return specs

    return Hooks(identity=IdentityHooks(roster=roster, **more))


class SharedContinuity:
    """A store outside the journal, as two hosts would share."""

    def __init__(self):
        self.records, self.transcripts, self.token = {}, {}, 0

    async def resolve(self, identity):
        return self.records.get(identity)

    async def save(self, record, token, transcript):
        if token < self.token:
            raise MobError("too old", code="stale_fence_token")
        self.token, self.records[record.identity] = token, record
        self.transcripts[record.session_id] = await transcript()

    async def load_transcript(self, session_id):
        return self.transcripts.get(session_id)


async def test_the_pre_build_hook_edits_or_aborts_and_after_create_sees_it_and_cannot_fail(world):
    seen = []

    async def pre_build(build):
        if build.identity == "bad":
            raise ValueError("no")
        build.system_prompt += " Be brief."
        build.labels["built"] = "yes"
        build.tools.append(tool("extra", Gate()))

    async def after_create(build):
        seen.append(dict(build.labels))
        raise ValueError("ignored")

    mob = await world.open(team(), hooks=Hooks(pre_build=pre_build, after_create=after_create))
    assert (await mob.ensure_member("a", "w")).labels == {"built": "yes"}
    await refused("hook_failed", mob.ensure_member("bad", "w"))
    await ask(mob, "a", "hi")
    assert world.model.requests[0].system.endswith("Be brief.")
    assert (offered(world), seen, len(mob.list_members())) == (["extra"], [{"built": "yes"}], 1)


async def test_external_tools_are_asked_for_at_every_revival_and_spawn_tools_vanish(world):
    asked = []

    async def provider(build):
        asked.append(build.reviving)
        return {"wanted": [tool(f"v{len(asked)}", Gate())], "other": [tool("no", Gate())]}

    crew, hooks = team({"w": profile(tools={"mcp": ["wanted"]})}), Hooks(external_tools=provider)
    mob = await world.open(crew, hooks=hooks)
    await mob.spawn(SpawnSpec("a", "w", tools=[tool("once", Gate())]))
    await ask(mob, "a", "hi")
    assert offered(world) == ["once", "v1"]
    await mob.stop()
    await mob.resume()
    mob = await world.open(crew, hooks=hooks)
    await ask(mob, "a", "hi")
    assert (offered(world), asked) == (["v3"], [False, True, True])


async def test_a_member_whose_revival_fails_is_broken_not_fresh(world):
    async def refuse(_):
        raise ValueError("no")

    await (await world.open(team())).ensure_member("a", "w")
    mob = await world.open(team(), hooks=Hooks(pre_build=refuse))
    assert mob.get_member("a").state == "broken"
    assert (await ask(mob, "a", "hi")).status == "failed"


async def test_a_tool_bundle_must_be_registered(world):
    crew = team({"w": profile(tools={"rust_bundles": ["kit"]})})
    await refused("unknown_tool_bundle", (await world.open(crew)).ensure_member("a", "w"))
    mob = await world.open(crew, hooks=Hooks(tool_bundles={"kit": [tool("saw", Gate())]}))
    await mob.ensure_member("a", "w")
    await ask(mob, "a", "hi")
    assert offered(world) == ["saw"]


async def test_a_wrapped_service_and_an_adapter_see_every_turn_and_checkpoints_stay(world):
    calls = []

    class Spy:
        def __init__(self, inner):
            self._inner = inner

        def __getattr__(self, name):
            calls.append(name)
            return getattr(self._inner, name)

    hooks = Hooks(session_service=Spy, runtime_adapter=lambda _, link: Spy(link))
    mob = await world.open(team(), hooks=hooks)
    await mob.ensure_member("a", "w")
    await ask(mob, "a", "hi")
    assert {"open", "run_turn", "boundary", "delta", "admit_call"} <= set(calls)
    assert await heard(await world.open(team()), "a") == ["hi"]


async def test_the_orchestrator_can_be_told_of_a_resume(world):
    crew = team(orchestrator={"profile": "w"})
    await (await world.open(crew)).ensure_member("a", "w")
    mob = await world.open(crew, options={"notify_orchestrator_on_resume": True})
    await quiet(mob)
    assert "resumed" in (await heard(mob, "a"))[0]


async def test_a_power_needs_a_grant_and_the_refusal_says_which(world):
    with pytest.raises(RefusedError, match="not granted: shell"):
        await world.open(team({"w": profile(tools={"shell": True})}))


async def test_two_runtimes_never_drive_one_mob(world):
    await world.open(team())
    async with world.another_runtime() as other:
        await refused("mob_busy", other.open_mob(team(), "m"))
        await world.stop()
        assert (await other.mob("m")).status == "Running"


async def test_a_stored_mob_refuses_another_team(world):
    await (await world.open(team())).ensure_member("a", "w")
    await refused("team_mismatch", world.open(team(id="stranger")))
    await refused("team_mismatch", world.open(team({"renamed": profile()})))


async def test_a_durable_identity_resumes_and_each_operation_moves_only_what_it_should(world):
    hooks = declaring(MemberSpec("d", "w"))
    mob = await world.open(team(), hooks=hooks)
    await ask(mob, "d", "one")
    first = mob.get_member("d")
    mob = await world.open(team(), hooks=hooks)
    plane, booted = mob.identities, mob.get_member("d")
    status = plane.status("d")
    assert (status.state, status.record.checkpoint_version) == ("active", 1)
    assert (await plane.respawn("d")).lease.fencing_token > status.lease.fencing_token
    again = mob.get_member("d")
    assert first.fence_token < booted.fence_token < again.fence_token
    assert (again.session_id, again.generation) == (first.session_id, 0)
    assert (await plane.retire("d")).state == "dormant"
    assert mob.list_members() == []
    await ask(mob, "d", "two")
    assert await heard(mob, "d") == ["one", "two"]
    assert (await plane.reset("d")).record.generation == 1
    assert await heard(mob, "d") == []
    await plane.delete("d")
    assert (await plane.reconcile())[0].record.generation == 0


async def test_lazy_identities_wake_on_work_and_the_roster_sets_edges_and_retires(world):
    async def edges(_):
        return [("a", "b")]

    specs = MemberSpec("a", "w"), MemberSpec("b", "w")
    mob = await world.open(team(), hooks=declaring(*specs, mode="lazy", edges=edges))
    assert (mob.list_members(), mob.identities.status("a").state) == ([], "uninitialized")
    await ask(mob, "a", "hi")
    await ask(mob, "b", "hi")
    assert mob.get_member("a").wired_to == ["b"]
    mob = await world.open(team(), hooks=declaring(specs[0]))
    assert [member.identity for member in mob.list_members()] == ["a"]


async def test_a_changed_role_breaks_an_identity_unless_this_boot_declares_it(world):
    crew, promoted = team(TWO_ROLES), MemberSpec("d", "lead")
    await ask(await world.open(crew, hooks=declaring(MemberSpec("d", "w"))), "d", "one")
    for migrations in {}, {"d": "other"}:
        mob = await world.open(crew, hooks=declaring(promoted, role_migrations=migrations))
        assert mob.identities.status("d").state == "broken"
        with pytest.raises(MobError, match="stored as a 'w'"):
            await mob.send("d", "hi")
    for _ in range(2):
        mob = await world.open(crew, hooks=declaring(promoted, role_migrations={"d": "w"}))
        assert (mob.get_member("d").profile, await heard(mob, "d")) == ("lead", ["one"])


async def test_a_record_without_its_session_is_broken_until_reset(world):
    store = SharedContinuity()
    hooks = declaring(MemberSpec("d", "w"), continuity=store, leases=MemoryLeases(wall_clock()))
    await world.open(team(), hooks=hooks)
    await world.stop()
    store.transcripts.clear()
    elsewhere = World()
    mob = await elsewhere.open(team(), hooks=hooks)
    assert (mob.identities.status("d").state, mob.list_members()) == ("broken", [])
    assert (await mob.identities.reset("d")).state == "active"
    await elsewhere.stop()


async def test_a_host_that_loses_its_lease_stops_serving_and_the_next_goes_on(world):
    now, gate = [0.0], Gate()
    leases = MemoryLeases(lambda: now[0], ttl_seconds=0.1)
    hooks = declaring(MemberSpec("d", "w"), continuity=SharedContinuity(), leases=leases)
    mob = await world.open(team(), ["ok", gate], hooks=hooks)
    await ask(mob, "d", "one")
    await mob.send("d", "never answered")
    await gate.reached()
    elsewhere = World()
    rival = await elsewhere.open(team(), hooks=hooks)
    await pass_time(0.12)
    assert (mob.identities.status("d").state, rival.identities.status("d").state) == (
        "active",
        "suspended",
    )
    now[0] += 1
    await ask(rival, "d", "two")
    await until(lambda: gate.cancelled)
    assert mob.identities.status("d").state == "suspended"
    await refused("lease_lost", mob.send("d", "hi"))
    assert await heard(rival, "d") == ["one", "two"]
    await elsewhere.stop()

"""The unmodified meerkat-mobkit against `mobpack-gateway`."""

import asyncio

import httpx
import pytest
from meerkat_mobkit import MobKit, RpcError, errors
from meerkat_mobkit import identity_first_models as models
from meerkat_mobkit import identity_first_providers as providers
from meerkat_mobkit._transport import InitWatch
from meerkat_mobkit.models import DiscoverySpec

from tests.server.support import GATEWAY, soon

MOB = """
[mob]
id = "crew"

[profiles.worker]
model = "openai/test"
external_addressable = true
runtime_mode = "turn_driven"
tools.comms = true

[profiles.clerk]
model = "openai/test"
runtime_mode = "turn_driven"

[flows.main.steps.look]
role = "clerk"
message = "{{ params.prompt }}"
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)  # the client looks for config files in the working directory


def builder():
    assert GATEWAY
    return MobKit.builder().mob_inline(MOB).gateway(GATEWAY)


class Roster:
    def __init__(self, *names, profile="worker", held_until=None, **fields):
        self.specs = [models.DurableAgentSpec(identity=n, profile=profile, **fields) for n in names]
        self.held_until = held_until

    async def roster(self, context):
        if self.held_until is not None:
            await self.held_until.wait()
        self.previous = context.previous_identities
        return self.specs

    async def compute_edges(self, target_identities, context):
        return [models.ManagedPeerEdge("ana", "ben")]


async def identities(handle):
    return [member.agent_identity for member in await handle.list_members()]


async def test_the_roster_methods_change_the_roster(cues):
    async with await builder().build() as rt:
        mob = rt.mob_handle()
        assert (await mob.status()).running
        assert "mobkit/ensure_member" in (await mob.capabilities()).methods
        assert (await mob.reconcile([])).added == 0
        first = await mob.ensure_member("w1", "worker", labels={"tier": "1"})
        assert (first.agent_identity, first.role, first.state) == ("w1", "worker", "active")
        assert await mob.ensure_member("w1", "clerk") == first == await mob.get_member("w1")
        assert (await mob.spawn(DiscoverySpec("clerk", "c1"))).agent_identity == "c1"
        assert await mob.find_members("tier", "1") == [first]
        raw = await rt._rpc("mobkit/get_member", {"member_id": "w1"})
        assert (raw["meerkat_id"], raw["profile"], len(raw)) == ("w1", "worker", 7)

        sent = await mob.send("w1", "hold")
        await cues.reached()
        await mob.force_cancel_member("w1")
        assert (await mob.query_mob_events())[-1].kind == "work_canceling"
        cues.release.set()
        await mob.respawn_member("w1")
        await mob.send("w1", "Hello")

        async def answered():
            status = await mob.member_status("w1")
            return status.output_preview == "Re: Hello" and status

        assert (await soon(answered)).current_session_id != sent.session_id
        await mob.retire_member("c1")
        assert await identities(mob) == ["w1"]
        for call in mob.get_member("c1"), mob.send("w1", content=[{"type": "text", "text": "x"}]):
            with pytest.raises(RpcError) as caught:
                await call
            assert caught.value.code == -32602


async def test_flows_run_and_their_events_can_be_queried(cues):
    async with await builder().build() as rt:
        mob = rt.mob_handle()
        assert await mob.list_flows() == ["main"]
        run_id = await mob.run_flow("main", {"prompt": "Why?"})
        await soon(lambda: mob.query_mob_events({"event_types": ["flow_completed"]}))
        assert (await mob.flow_status(run_id)).status == "completed"
        stuck = await mob.run_flow("main", {"prompt": "hang"})
        await cues.reached()
        await mob.cancel_flow(stuck)
        assert (await mob.flow_status(stuck)).status == "canceled"
        assert await mob.flow_status("absent") is None

        everything = await mob.query_mob_events()
        assert [event.cursor for event in everything] == list(range(1, len(everything) + 1))
        assert await mob.query_mob_events({"limit": 2}) == everything[-2:]
        assert [
            e async for e in mob.subscribe_mob_events({"after_seq": 1, "limit": 2})
        ] == everything[1:3]
        of_run = await mob.query_mob_events({"after_seq": 0, "run_id": run_id})
        assert (of_run[0].kind, of_run[-1].kind) == ("flow_started", "flow_completed")
        replay = await mob.subscribe_events(last_event_id=everything[-2].event_id)
        assert [event.event["type"] for event in replay.events] == ["flow_canceled"]
        with pytest.raises(errors.MobEventsStaleError) as caught:
            await mob.query_mob_events({"after_seq": 9999})
        assert caught.value.latest_cursor == len(everything)


async def test_an_identity_takes_turns_and_goes_through_its_states(cues):
    roster = Roster("ana", "ben")
    async with await builder().roster(roster).topology_provider(roster).build() as rt:
        ana, mob = rt.agent("ana"), rt.mob_handle()
        assert (await mob.get_member("ana")).wired_to == ["ben"]
        assert await ana.send_and_wait("Hello") == "Re: Hello"
        await rt.wait_until_ready(["ana"], timeout=30)
        sent = await rt.send("ana", "hold", track_turn=True)
        await cues.reached()
        assert (await ana.turn_result(sent.turn_ticket)).state.value == "pending"
        assert (await rt.turn_result("ana", "absent")).state.value == "unknown"
        with pytest.raises(TimeoutError):
            await ana.wait_for_completion(sent.completion_baseline, timeout=0.05)
        cues.release.set()
        assert await ana.wait_for_completion(sent.completion_baseline) == "Re: hold"
        assert (await rt.turn_result("ben", sent.turn_ticket)).state.value == "unknown"
        twice = [
            await rt.dispatch_text("ana", "Once", idempotency_key="k", track_turn=True)
            for _ in "12"
        ]
        assert (await ana.wait_for_turn(twice[1].turn_ticket)).output == "Re: Once"
        assert (await ana.inspect()).completion_cursor.turns == 3

        before, cursor = await ana.status(), await ana.completion_cursor()
        await ana.respawn()
        after = await ana.status()
        assert (after.session_id, after.generation) == (before.session_id, 0)
        assert after.lease.fencing_token > before.lease.fencing_token
        with pytest.raises(RuntimeError, match="incarnation"):
            await ana.wait_for_completion(cursor)
        await ana.retire()
        assert ((await ana.status()).state, await identities(mob)) == ("dormant", ["ben"])
        await ana.reset()
        after = await ana.status()
        assert after.session_id != before.session_id and after.generation == 1

        # Member calls are re-dispatched to the identity plane.
        await mob.ensure_member("cat", "worker")
        await mob.respawn_member("cat")
        del roster.specs[1]
        await rt.reconcile()
        assert (await rt.status("cat")).generation == 1 and "ben" in roster.previous
        assert {record.identity for record in await rt.list_identities()} == {"ana", "cat"}
        await mob.retire_member("cat")
        assert (await rt.status("cat")).state == "dormant"
        await ana.delete_identity()
        await rt.reconcile()
        assert ((await ana.status()).generation, await identities(mob)) == (0, ["ana"])


async def test_an_identity_survives_a_restart_and_changes_role_only_when_declared(tmp_path, model):
    def boot(profile):
        return builder().persistent_state(str(tmp_path)).roster(Roster("ana", profile=profile))

    async with await boot("worker").build() as rt:
        await rt.agent("ana").send_and_wait("The key is 7")
        with pytest.raises(errors.StorageResolutionError):
            await boot("worker").build()
    async with await boot("clerk").build() as rt:
        assert (await rt.status("ana")).state == "broken"
    async with (
        await boot("clerk")
        .role_migrations([{"identity": "ana", "from_role": "worker"}])
        .build() as rt
    ):
        await rt.agent("ana").send_and_wait("Which key?")
        assert (await rt.status("ana")).profile == "clerk"
    assert "The key is 7" in str(model.requests[-1])


class Outside:
    """A lease provider and continuity store, as strict about order as a real one."""

    def __init__(self):
        self.records, self.snapshots, self.held = {}, {}, set()
        self.token = self.renewals = 0
        self.ttl_ms = 60_000

    async def acquire_leases(self, identities, runtime_instance):
        (name,) = identities
        if name in self.held:
            return {name: providers.LeaseAcquireResult("already_held", identity=name)}
        self.held.add(name)
        self.token += 1
        grant = providers.LeaseGrant(name, self.token, self.ttl_ms)
        return {name: providers.LeaseAcquireResult("acquired", grant)}

    async def renew_leases(self, grants):
        self.renewals += 1
        status = "renewed" if self.renewals < 2 else "lost"
        return {g.identity: providers.LeaseRenewResult(status, g) for g in grants}

    async def release_leases(self, grants):
        if self.renewals < 2:
            self.held -= {grant.identity for grant in grants}

    async def resolve_many(self, identities):
        state = providers.ContinuityResolveState
        return {
            name: state("ready", self.records[name])
            if name in self.records
            else state("uninitialized")
            for name in identities
        }

    async def upsert_continuity_record(self, record, fencing_token):
        self.records[record.identity] = record

    async def delete_continuity_record(self, identity, fencing_token):
        del self.records[identity]

    async def save_session_snapshot(
        self, identity, session_id, generation, version, token, snapshot
    ):
        assert version > self.records[identity].checkpoint_version
        self.snapshots[session_id] = snapshot

    async def load_session_snapshot(self, session_id):
        return self.snapshots.get(session_id)

    async def resolve_record_by_session(self, session_id):
        return None


async def test_the_clients_own_leases_and_store_carry_identities_between_hosts(tmp_path, model):
    outside = Outside()

    def boot():
        ours = builder().roster(Roster("ana", "ben")).scratch_dir(str(tmp_path))
        return ours.lease_provider(outside).continuity_store(outside).build()

    async def checkpointed():
        return outside.records["ana"].checkpoint_version

    async with await boot() as rt:
        await rt.agent("ana").send_and_wait("The key is 7")
        await soon(checkpointed)
    assert not outside.held
    async with await boot() as rt:
        await rt.agent("ana").send_and_wait("Which key?")
        assert "The key is 7" in str(model.requests[-1])
        assert (await rt.status("ben")).state == "active"
        await rt.delete_identity("ben")
        assert list(outside.records) == ["ana"]
        outside.ttl_ms = 1000
        await rt.respawn("ana")

        async def suspended():
            return (await rt.status("ana")).state == "suspended"

        await soon(suspended)
        with pytest.raises(errors.LeaseLostError):
            await rt.send("ana", "Hello")


async def test_builders_add_tools_and_instructions_and_streams_show_the_turn(model):
    created = []

    class Sessions:
        async def build_agent(self, options):
            options.labels["built"] = options.profile_name
            options.additional_instructions.append("Be brief.")
            options.register_tool("weather", lambda args: f"Rain in {args['city']}")

        async def after_create(self, session_id, context):
            created.append(context.labels)

    class Customizer:
        async def customize_build(self, context, spec, draft):
            draft.additional_instructions.append(f"You are {spec.identity}.")

        async def after_create(self, identity, session_id, context):
            created.append(identity)

    async def first_result(events):
        async for event in events:
            if type(event.event).__name__ == "RunCompleted":
                return event
        raise AssertionError("the stream ended early")

    ours = builder().session_service(Sessions()).agent_customizer(Customizer())
    async with await ours.roster(Roster("ana")).build() as rt, asyncio.timeout(60):
        mob = rt.mob_handle()
        assert created == [{"built": "worker"}, "ana"]
        readers = asyncio.gather(
            *map(first_result, [mob.subscribe_agent("ana"), mob.subscribe_mob()])
        )
        while not readers.done():  # nothing says when a reader has connected
            assert await rt.agent("ana").send_and_wait("call weather") == "Re: Rain in Oslo"
        one, everyone = readers.result()
        assert (one.event.result, everyone.member_id) == ("Re: Rain in Oslo", "ana")
        assert model.requests[0]["messages"][0]["content"].endswith("Be brief.\n\nYou are ana.")
        assert (
            httpx.get(rt.rust_http_base_url[:-1] + "/mob/events", trust_env=False).status_code
            == 404
        )


async def test_a_slow_boot_settles_later_and_lazy_identities_wake_when_wanted(monkeypatch):
    accepted = asyncio.Event()
    settlement = InitWatch.settlement

    async def note_acceptance(watch, deadline):
        accepted.set()
        return await settlement(watch, deadline)

    monkeypatch.setattr(InitWatch, "settlement", note_acceptance)
    mode = models.IdentityBootstrapMode
    slow = Roster("ana", "ben", held_until=accepted, addressability="internal_only")
    lazy = builder().roster(slow)
    async with await lazy.identity_bootstrap_mode(mode.lazy_materialize()).build() as rt:
        assert (await rt.identity_bootstrap_status()).counts.dormant == 2
        assert await rt.agent("ana").dispatch_text_and_wait("Hello") == "Re: Hello"
        assert await identities(rt.mob_handle()) == ["ana"]
        with pytest.raises(RpcError, match="outside work"):
            await rt.send("ana", "Hello")
    warm = mode.lazy_with_background_warm(concurrency=2)
    async with (
        await builder().roster(Roster("ana", "ben")).identity_bootstrap_mode(warm).build() as rt
    ):
        status = await rt.wait_identity_bootstrap(timeout=30, target="startup_ready")
        assert (status.ready, status.startup_ready, status.counts.active) == (True, True, 2)


async def test_an_access_option_that_cannot_be_enforced_stops_the_boot():
    with pytest.raises(errors.CapabilityUnavailableError, match="access_config_path"):
        await builder().access_control("access.toml").build()

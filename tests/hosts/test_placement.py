import asyncio
import copy
import json

import nats
import pytest

import mobpack
from mobpack.hosts import Placement
from mobpack.hosts.broker import Broker
from mobpack_runtime.engine.member_specs import LaunchMode, MemberSpec, SpawnSpec
from mobpack_runtime.mob import placement
from mobpack_runtime.rpc import Connection
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.store.memory import MemoryStore
from mobpack_signing.trust import TrustPolicy
from tests.hosts.brokers import broker, self_signed
from tests.scenarios.test_roster import ask, refused
from tests.scenarios.world import (
    Gate,
    World,
    flow_team,
    heard,
    profile,
    said,
    step,
    team,
    tool,
    until,
)

PERMISSIVE = TrustPolicy(policy="permissive")


def host_settings(store=None, model="ok"):
    client = mobpack.ScriptedModel(model)
    return mobpack.Host(storage=store or MemoryStore(), default_llm_client=client, trust=PERMISSIVE)


async def test_a_descriptor_serves_one_controller_once(nats_url):
    first, second = Placement(MemoryStore()), Placement(MemoryStore())
    async with mobpack.member_host(nats_url, host_settings()) as host:
        descriptor = host.descriptor
        with pytest.raises(mobpack.RefusedError):
            await second.bind(descriptor | {"token": descriptor["public_key"]})
        assert (await first.bind(descriptor))["host_id"] == host.id
        await first.bind(descriptor)
        with pytest.raises(mobpack.RefusedError, match="serves once"):
            await second.bind(descriptor)
        assert host.descriptor is None
        for damage in {"token": "AA=="}, {"host_id": "a.>"}, {"format_version": 2}:
            with pytest.raises(mobpack.InputError):
                await second.bind(descriptor | damage)
    await first.close()
    await second.close()


async def test_the_transcript_lives_on_the_host_and_its_id_opens_nothing_here(world):
    mob = await world.open(team(), "private thought")
    member = await mob.ensure_member("a", "w")
    await ask(mob, "a", "hi")
    assert member.host in [host.id for host in world.hosts]
    assert not [name for name in world.store._streams if member.session_id in name]
    await mob.retire_member("a")
    world.place = lambda spec: spec
    local = MemberSpec("a", "w", launch_mode=LaunchMode("resume", member.session_id))
    await refused("session_not_found", mob.spawn(local))
    await mob.destroy()
    assert [name for store in world.host_stores for name in store._streams] == []


async def test_a_spec_that_cannot_travel_is_refused(world):
    mob = await world.open(team({"w": profile(), "graph": profile(tools={"workgraph": True})}))
    await refused("unportable_spec", mob.spawn(SpawnSpec("a", "w", tools=[tool("mine", Gate())])))
    await refused("unportable_spec", mob.ensure_member("b", "graph"))
    await refused("host_not_bound", mob.spawn(MemberSpec("c", "w", placement="nowhere")))
    world.placement.own_model = True
    await refused("unportable_spec", mob.ensure_member("d", "w"))
    assert mob.list_members() == []


async def test_a_runtime_without_hosts_refuses_placement_by_type():
    world = World()
    mob = await world.open(team())
    await refused("placement_unavailable", mob.spawn(MemberSpec("a", "w", placement="h")))
    await refused("placement_unavailable", Connection(world.runtime, None).call("host/list"))
    await world.stop()


async def test_a_host_needs_its_own_grants_and_a_signature(world):
    crew = team({"w": profile(tools={"shell": True})})
    mob = await world.open(crew, grants=["shell"])
    with pytest.raises(mobpack.RefusedError, match=r"allow=\['shell'\]"):
        await mob.ensure_member("a", "w")
    await world.stop(hosts_too=True)
    world.trust = TrustPolicy()
    with pytest.raises(mobpack.RefusedError, match="no signature"):
        await (await world.open(team())).ensure_member("a", "w")


async def test_a_message_larger_than_the_brokers_limit_arrives(world):
    mob = await world.open(team(), said)
    await mob.ensure_member("a", "w")
    assert (await ask(mob, "a", "é" * 1_500_000)).output == "é" * 1_500_000


@pytest.mark.real_time
async def test_another_client_of_the_broker_can_neither_read_nor_command_nor_pose(world, nats_url):
    spy, seen = await nats.connect(nats_url), []

    async def keep(message):
        seen.append((message.subject, message.data))

    await spy.subscribe("mobpack.>", cb=keep)
    await spy.flush()
    gate = Gate("the real answer")
    mob = await world.open(team(), ["first secret", gate])
    await mob.ensure_member("a", "w")
    await ask(mob, "a", "second secret")
    work = await mob.send("a", "again")
    await gate.reached()
    captured = list(seen)
    assert len(captured) > 4
    assert not any(b"secret" in data for _, data in captured)
    for subject, data in captured:
        reflected = (
            subject.replace(".in.", ".out.")
            if ".in." in subject
            else subject.replace(".out.", ".in.")
        )
        await spy.publish(subject, data)
        await spy.publish(reflected, data)
        await spy.publish(subject, data[:-1] + bytes([data[-1] ^ 1]))
        await spy.publish(subject, b'[["_Ask",1,["Revoke"]]]')
    await spy.flush()
    await world.placement.bound()  # a round trip to each host, behind all that the spy sent
    await spy.close()
    gate.open()
    assert (await mob.wait_work(work)).output == "the real answer"
    assert await heard(mob, "a") == ["second secret", "again"]
    assert len(world.model.requests) == 2


async def test_a_host_that_was_replaced_by_a_copy_cannot_write_again(world, nats_url):
    gate = Gate("from the old host")
    mob = await world.open(team(), gate)
    index = [host.id for host in world.hosts].index((await mob.ensure_member("a", "w")).host)
    work = await mob.send("a", "hi")
    await gate.reached()
    restored = copy.deepcopy(world.host_stores[index])
    restored._locks.clear()
    async with mobpack.member_host(nats_url, host_settings(restored, "from the new host")):
        await asyncio.wait_for(world.hosts[index].stopped, 10)
        gate.open()
        assert (await mob.wait_work(work)).output == "from the new host"


async def test_a_run_ends_though_its_host_is_gone_and_the_evidence_says_so(world):
    gate, roles = Gate(), {"w": profile(), "x": profile()}
    mob = await world.open(flow_team({"s": step(timeout_ms=500)}, roles), gate)
    run_id = await mob.start_run()
    await mob.ensure_member("b", "x")
    await mob.wire("b", "__flow_w_main")
    rpc = Connection(world.runtime, None)
    routes = await rpc.call("host/route_installs", {"mob_id": "m"})
    assert routes.complete is True and routes.outstanding == []
    await gate.reached()
    await world._hosting.aclose()
    assert "no answer within" in (await mob.wait_run(run_id)).error.message
    hosts = (await rpc.call("host/list")).hosts
    assert {host.control_reachability for host in hosts} == {"unreachable"}
    assert sum(host.materialized_member_count for host in hosts) == 2
    assert len((await rpc.call("host/route_installs", {"mob_id": "m"})).outstanding) == 2
    await refused("host_unavailable", mob.ensure_member("c", "w"))


async def test_revoking_a_host_releases_its_members_and_ends_its_turns(world):
    gate = Gate()
    mob = await world.open(team(), gate)
    host = (await mob.ensure_member("a", "w")).host
    work = await mob.send("a", "hi")
    await gate.reached()
    assert await placement.revoke_host(world.runtime, host) == ["a"]
    assert (await mob.wait_work(work)).status != "completed"
    await until(lambda: gate.cancelled)
    await refused("host_not_bound", mob.spawn(MemberSpec("a", "w", placement=host)))


async def test_a_broker_beyond_loopback_needs_tls_and_a_url_holds_no_credentials():
    for url in "nats://broker.invalid:4222", "nats://me:pw@127.0.0.1", "http://127.0.0.1", "tls://":
        with pytest.raises(mobpack.InputError) as raised:
            Broker(url)
        assert "pw" not in str(raised.value)


async def test_tls_and_credentials_are_checked(tmp_path, monkeypatch, nats_url):
    tls, authority = self_signed(tmp_path, "127.0.0.1")
    with broker(tmp_path, *tls, "--user", "me", "--pass", "sesame") as url:
        url = url.replace("nats:", "tls:")
        for setting, problem in (
            ({}, "certificate"),
            ({"NATS_CA": str(authority)}, "Authorization"),
        ):
            for name, value in setting.items():
                monkeypatch.setenv(name, value)
            with pytest.raises(mobpack.MobpackError, match=problem):
                await Broker(url).connect()
        monkeypatch.setenv("NATS_USER", "me")
        monkeypatch.setenv("NATS_PASSWORD", "sesame")
        async with mobpack.member_host(url, host_settings()) as host:
            assert "sesame" not in json.dumps(host.descriptor)
    with pytest.raises(mobpack.MobpackError, match="cannot use the broker"):
        await Broker(nats_url.replace("nats:", "tls:")).connect()


@pytest.mark.real_time
async def test_a_broker_that_lost_its_disk_is_set_up_again(tmp_path, world, monkeypatch):
    monkeypatch.setattr("mobpack_runtime.limits.hosts.PROBE_SECONDS", 0.05)
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()
    with broker(tmp_path / "a") as world.url:
        mob = await world.open(team())
        await mob.ensure_member("a", "w")
    work = await mob.send("a", "while it is away")
    with broker(tmp_path / "b", port=int(world.url.rpartition(":")[2])):
        assert (await mob.wait_work(work, 20)).output == "ok"
        await world.stop(hosts_too=True)


async def test_a_run_is_spread_over_the_hosts(world):
    world.place = lambda spec: spec
    spread = {"s": step(dispatch_mode="fan_out", collection_policy={"type": "all"})}
    mob = await world.open(flow_team(spread, extension={"profiles": {"w": {"count": 4}}}))
    request = RunRequest(mob=mob.id, hosts=await placement.reachable_hosts(world.runtime))
    run = await world.runtime.runs.start(mob.team, request)
    assert len((await run.wait()).result) == 4
    hosts = await placement.list_hosts(world.runtime)
    assert [host["materialized_member_count"] for host in hosts] == [2, 2]


async def test_a_replaced_host_is_not_heard_when_it_is_restarted(world, nats_url):
    mob = await world.open(team(), "old")
    index = [host.id for host in world.hosts].index((await mob.ensure_member("a", "w")).host)
    stale = world.host_stores[index]
    restored = copy.deepcopy(stale)
    restored._locks.clear()
    async with mobpack.member_host(nats_url, host_settings(restored, "new")) as new:
        await world.placement.bound()
        await world.placement.bound()
        await asyncio.wait_for(world.hosts[index].stopped, 10)
        assert (await mob.wait_work(await mob.send("a", "remember this"))).output == "new"
        # It exited with an error, so its service manager starts it again, twice.
        stale = copy.deepcopy(stale)
        stale._locks.clear()
        async with mobpack.member_host(nats_url, host_settings(stale, "old")):
            pass
        async with mobpack.member_host(nats_url, host_settings(stale, "old")):
            await world.placement.bound()
            await world.placement.bound()
            answer = await mob.wait_work(await mob.send("a", "again"), 10)
            texts = [m.text for m in (await mob.history("a"))[0]]
            assert (answer.output, new.stopped.done()) == ("new", False), texts

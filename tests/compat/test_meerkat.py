"""The unmodified meerkat-sdk against `mobpack-gateway`."""

import asyncio
import time
from contextlib import asynccontextmanager

import msgspec
import pytest
from meerkat import MeerkatClient, MeerkatError
from meerkat.errors import StaleCursorError

from mobpack import Host, ScriptedModel, trust_policy
from mobpack.hosts.member_host import member_host
from mobpack_runtime.store.memory import MemoryStore
from tests.hosts.brokers import broker
from tests.server.support import GATEWAY, soon

WORKER = {"model": "openai/test", "external_addressable": True, "runtime_mode": "turn_driven"}
STEP = {"role": "worker", "dispatch_mode": "one_to_one", "collection_policy": {"type": "any"}}
DEFINITION = {
    "id": "crew",
    "profiles": {
        "worker": WORKER | {"tools": {"comms": True}},
        "peer": {"model": "openai/test", "tools": {"comms": True}},
    },
    "flows": {"main": {"steps": {"look": STEP | {"message": "{{ params.prompt }}"}}}},
}


@pytest.fixture(autouse=True)
def only_our_gateway(monkeypatch):
    assert GATEWAY
    monkeypatch.setenv("MEERKAT_BIN_PATH", GATEWAY)  # it overrides the argument


@pytest.fixture
async def client(model):
    async with MeerkatClient(GATEWAY) as connected:
        yield connected


@pytest.fixture
async def mob(client):
    made = await client.create_mob(definition=DEFINITION)
    await made.spawn(profile="worker", agent_identity="w1", labels={"tier": "1"})
    return made


@asynccontextmanager
async def refused(code):
    with pytest.raises(MeerkatError) as caught:
        yield
    assert caught.value.code == code


async def roster(mob):
    return {member["agent_identity"]: member for member in await mob.members()}


async def answer(mob, identity, expected):
    async def arrived():
        return (await mob.member_status(identity)).get("output_preview") == expected

    await soon(arrived)


async def outcomes(mob):
    kinds = [event["kind"] for event in (await mob.read_events(limit=1000))["events"]]
    return [
        k.get("status", "dropped") for k in kinds if k["type"] in ("work_finished", "work_dropped")
    ]


async def test_a_mob_goes_through_its_states(client, mob):
    assert await client.list_mobs() == [{"mob_id": "crew", "status": "Running"}]
    await mob.lifecycle("stop")
    assert (await mob.status())["status"] == "Stopped"
    async with refused("invalid_transition"):
        await mob.spawn(profile="worker", agent_identity="w2")
    await mob.lifecycle("resume")
    assert list(await roster(mob)) == ["w1"]
    await mob.lifecycle("complete")
    assert ((await mob.status())["status"], await roster(mob)) == ("Completed", {})
    await mob.lifecycle("reset")
    assert (await mob.status())["status"] == "Running"
    await mob.lifecycle("destroy")
    assert await client.list_mobs() == []


async def test_the_roster_follows_each_call(client, mob):
    def spec(name, profile="worker"):
        return {"profile": profile, "agent_identity": name}

    async with refused("member_already_exists"):
        await mob.spawn(**spec("w1"))
    many = await mob.spawn_many([spec("w2"), spec("x", "nobody"), spec("bad name")])
    assert [entry.status for entry in many.results] == ["spawned", "failed", "failed"]
    assert [entry.result.cause for entry in many.results[1:]] == ["profile_not_found", "internal"]
    assert "spawned" in (await client.mob_ensure_member("crew", spec("w3")))["outcome"]
    existed = (await client.mob_ensure_member("crew", spec("w1", "peer")))["outcome"]["existed"]
    assert (existed["role"], existed["labels"]) == ("worker", {"tier": "1"})
    found = await client.mob_list_members_matching(
        "crew", {"labels": {"tier": "1"}, "role": "worker"}
    )
    assert [member["agent_identity"] for member in found["members"]] == ["w1"]

    await mob.wire("w1", "w2")
    batch = await mob.wire_members_batch([("w2", "w1"), ("w1", "w3")])
    assert (batch.requested, batch.wired[0].b, batch.already_wired[0].b) == (2, "w3", "w2")
    await mob.unwire("w1", "w3")
    assert (await mob.respawn("w1"))["status"] == "completed"
    assert (await roster(mob))["w1"]["wired_to"] == ["w2"]
    assert (await mob.member_history("w1")).generation == 1

    await mob.retire("w2")
    desired = [spec("w1"), spec("w4"), spec("x", "nobody")]
    report = (await client.mob_reconcile("crew", desired, {"retire_stale": True}))["report"]
    assert (report["retained"], report["retired"]) == (["w1"], ["w3"])
    assert report["failures"][0]["error"]["code"] == "profile_not_found"
    assert list(await roster(mob)) == ["w1", "w4"]


async def test_a_member_kicks_off_takes_context_and_keeps_its_history(mob, model):
    await mob.spawn(profile="peer", agent_identity="p", initial_message="Wake up")
    (kicked,) = await mob.wait_for_kickoff_complete(member_ids=["p"], timeout_ms=30_000)
    assert (kicked["kickoff"], kicked["output_preview"]) == ({"phase": "started"}, "Re: Wake up")
    assert [m["status"] for m in await mob.wait_for_ready()] == ["active", "active"]
    async with refused("not_externally_addressable"):
        await mob.member("p").send("Hello")

    added = [await mob.append_system_context("w1", "Be brief.", idempotency_key=k) for k in "aab"]
    assert [entry["status"] for entry in added] == ["applied", "duplicate", "applied"]
    image = {"type": "image", "media_type": "image/png", "source": "inline", "data": "aGk="}
    await mob.member("w1").send([{"type": "text", "text": "Hello"}, image])
    await answer(mob, "w1", "Re: Hello")
    assert model.requests[-1]["messages"][0]["content"].count("Be brief.") == 2
    assert (await mob.member_status("w1"))["tokens_used"] == 15

    first = await mob.member_history("w1", limit=1)
    assert (first.provenance, first.page.next_index) == ("controlling_host_verified", 1)
    rest = (await mob.member_history("w1", from_index=1)).page
    assert rest.complete and rest.messages[0]["blocks"][0]["data"] == {"text": "Re: Hello"}
    assert (await mob.member_history("w1", from_index=9)).page.messages == []

    session = (await mob.member_status("w1"))["current_session_id"]
    await mob.retire("w1")
    resume = {"mode": "resume", "bridge_session_id": session}
    await mob.spawn(profile="worker", agent_identity="w1", launch_mode=resume)
    assert (await mob.member_history("w1")).page.message_count == 2


async def test_work_can_be_cancelled_in_each_way(client, mob, cues):
    ref = (await roster(mob))["w1"]["member_ref"]
    await client.mob_submit_work(ref, "hang")
    await cues.reached()
    queued = await client.mob_submit_work(ref, "later", origin="internal")
    assert (await client.mob_cancel_work("crew", queued["work_ref"]))["ok"]
    assert await mob.hard_cancel("w1", "stuck")
    assert await outcomes(mob) == ["dropped", "canceled"]
    async with refused("work_not_found"):
        await client.mob_cancel_work("crew", "absent")

    await client.mob_submit_work(ref, "hang")
    await cues.reached()
    await client.mob_submit_work(ref, "later")
    await client.mob_cancel_all_work(ref)
    assert (await outcomes(mob))[2:] == ["dropped", "canceled"]

    await client.mob_submit_work(ref, "hold")
    await cues.reached()
    await mob.force_cancel("w1")
    kinds = [event["kind"]["type"] for event in (await mob.read_events(limit=1000))["events"]]
    assert kinds[-1] == "work_canceling"


async def test_a_helper_answers_once_and_is_gone(mob, model):
    done = await mob.spawn_helper("Count é", result_label="sum", max_text_bytes=11)
    assert done["bounded_result"] == {
        "label": "sum",
        "status": "completed_truncated",
        "text": "Re: Count ",
    }
    assert (done["turns"], done["usage"].input_tokens, done["tokens_used"]) == (1, 10, 15)
    await mob.member("w1").send("The key is 7")
    await answer(mob, "w1", "Re: The key is 7")
    forked = await mob.fork_helper("w1", "Which key?", result_label="key", max_text_bytes=99)
    assert forked["output"] == "Re: Which key?" and "The key is 7" in str(model.requests[-1])
    assert list(await roster(mob)) == ["w1"]


async def test_flows_run_and_cancel(mob, cues):
    async def ended():
        run = await mob.flow_status(run_id)
        return run["status"] != "running" and run

    assert await mob.flows() == ["main"]
    run_id = await mob.run_flow("main", {"prompt": "Why?"})
    assert (await soon(ended))["status"] == "completed"
    assert (await mob.run_result(run_id))["result"] == "Re: Why?"
    run_id = await mob.run(prompt="hang")
    await cues.reached()
    await mob.cancel_flow(run_id)
    assert (await ended())["status"] == "canceled"
    assert await mob.flow_status("absent") is None
    async with refused("flow_not_found"):
        await mob.run_flow("absent")


async def test_grants_are_kept_and_listed(mob):
    expiry = int(time.time() + 60) * 1000
    await mob.grant_scopes("ops", ["list", "cancel"], expires_at_ms=expiry)
    assert await mob.revoke_scopes("ops", ["cancel"])
    assert await mob.grants() == [{"principal": "ops", "scopes": ["list"], "expires_at_ms": expiry}]
    assert [await mob.revoke_scopes("ops") for _ in range(2)] == [True, False]


async def test_a_member_is_placed_on_a_bound_host(mob, tmp_path):
    permissive = trust_policy(policy="permissive")
    settings = Host(
        storage=MemoryStore(), default_llm_client=ScriptedModel("Far."), trust=permissive
    )
    with broker(tmp_path) as url:
        async with member_host(url, settings) as host:
            bound = await mob.bind_host(msgspec.to_builtins(host.descriptor))
            await mob.spawn(profile="worker", agent_identity="far", placement=bound.host_id)
            await mob.wire("w1", "far")
            await mob.member("far").send("Hello")
            await answer(mob, "far", "Far.")
            assert [found.materialized_member_count for found in await mob.hosts()] == [1]
            assert (await mob.route_installs()).complete
            assert (await mob.member_history("far")).provenance == "host_claimed"
            assert (await mob.revoke_host(bound.host_id)).released_members == ["far"]
            assert list(await roster(mob)) == ["w1"]


async def test_streams_show_a_turn_with_a_tool_of_the_client(model, cues):
    client = MeerkatClient(GATEWAY)

    @client.tool("weather", description="The weather.")
    async def weather(arguments):
        return f"Rain in {arguments['city']}"

    async def until(stream, last):
        seen = []
        async for event in stream:
            seen.append(event)
            if type(getattr(event, "envelope", event).payload).__name__ == last:
                break
        return seen

    async with client, asyncio.timeout(60):
        mob = await client.create_mob(definition=DEFINITION)
        everyone = await mob.subscribe_events()
        await mob.spawn(profile="worker", agent_identity="w1")
        one = await mob.subscribe_member_events("w1")
        await mob.member("w1").send("call weather")
        payloads = [event.payload for event in await until(one, "RunCompleted")]
        names = [type(payload).__name__ for payload in payloads]
        assert [name for name in names if name != "TextDelta"] == [
            *("RunStarted", "TurnStarted", "ToolCallRequested", "TurnCompleted"),
            *("ToolResultReceived", "TurnStarted", "TextComplete", "TurnCompleted", "RunCompleted"),
        ]
        assert (payloads[0].input["content"], payloads[2].args) == (
            "call weather",
            {"city": "Oslo"},
        )
        assert "".join(getattr(p, "delta", "") for p in payloads) == "Re: Rain in Oslo"
        assert (payloads[-1].result, payloads[-1].usage.input_tokens) == ("Re: Rain in Oslo", 20)
        assert {(e.source, e.role) for e in await until(everyone, "RunCompleted")} == {
            ("w1", "worker")
        }
        rows = (await mob.member_history("w1")).page.messages
        assert rows[2]["results"][0]["content"] == "Rain in Oslo"

        await mob.member("w1").send("hang")
        await cues.reached()
        await mob.hard_cancel("w1", "stuck")
        assert (await until(one, "RunFailed"))[-2].payload.stop_reason == "cancelled"
        await one.close()
        assert one.terminal_outcome["outcome"] == "explicit_close"
        await mob.lifecycle("destroy")
        await until(everyone, "none")
        assert everyone.terminal_outcome["outcome"] == "remote_end"
        await everyone.close()


async def test_errors_are_typed_and_nothing_asked_is_passed_over(client, mob):
    with pytest.raises(StaleCursorError) as caught:
        await mob.read_events(after_cursor=999)
    assert caught.value.details["requested"] == 999
    async with refused("method_not_found"):
        await mob.member_live_status("w1")
    async with refused("unsupported"):
        await mob.spawn(profile="worker", agent_identity="w2", shell_env={"A": "1"})
    async with refused("not_granted"):
        shell = {"worker": WORKER | {"tools": {"shell": True}}}
        await client.create_mob(definition={"id": "wild", "profiles": shell})
    assert len(await client.list_mobs()) == 1


async def test_a_realm_keeps_mobs_and_the_environment_sets_model_and_powers(monkeypatch):
    monkeypatch.setenv("MOBPACK_MODEL", "rehearsal")
    monkeypatch.setenv("MOBPACK_ALLOW", "shell")
    shell = {"id": "crew", "profiles": {"worker": WORKER | {"tools": {"shell": True}}}}
    first = await MeerkatClient(GATEWAY).connect(realm_id="team", live_ws=True)
    mob = await first.create_mob(definition=shell)
    await mob.spawn(profile="worker", agent_identity="w1", initial_message="Hello")
    await mob.wait_for_kickoff_complete()
    await first.close()
    second = await MeerkatClient(GATEWAY).connect(realm_id="team")
    try:
        assert [found["mob_id"] for found in await second.list_mobs()] == ["crew"]
        assert "rehearsal" in (await second.mob("crew").member_status("w1"))["output_preview"]
    finally:
        await second.close()


async def test_a_kept_mob_that_lost_its_power_hides_no_other_and_names_the_remedy(monkeypatch):
    monkeypatch.setenv("MOBPACK_MODEL", "rehearsal\r")  # from a file saved on Windows
    monkeypatch.setenv("MOBPACK_ALLOW", "shell")
    shell = {"id": "wild", "profiles": {"worker": WORKER | {"tools": {"shell": True}}}}
    first = await MeerkatClient(GATEWAY).connect(realm_id="team")
    try:
        for definition in shell, DEFINITION:
            await first.create_mob(definition=definition)
    finally:
        await first.close()
    monkeypatch.delenv("MOBPACK_ALLOW")
    second = await MeerkatClient(GATEWAY).connect(realm_id="team")
    try:
        assert [found["mob_id"] for found in await second.list_mobs()] == ["crew"]
        with pytest.raises(MeerkatError, match=r"shell\. .*MOBPACK_ALLOW"):
            await second.mob("wild").spawn(profile="worker", agent_identity="w1")
        done = await second.mob("crew").spawn_helper("Hi", result_label="a", max_text_bytes=99)
        assert "rehearsal" in done["output"]
    finally:
        await second.close()

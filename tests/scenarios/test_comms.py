import asyncio

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import ModelError
from mobpack_runtime.providers.scripted import reply, tool_call
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    heard,
    kinds,
    peer,
    profile,
    quiet,
    results,
    said,
    team,
    tool,
    until,
)


def room(**tools):
    profiles = {"lead": peer(tools=tools), "aide": peer(peer_description="Knows things")}
    wiring = {"auto_wire_orchestrator": True}
    return team(profiles, orchestrator={"profile": "lead"}, wiring=wiring)


def write(to, body, **more):
    return tool_call("send_message", peer_id=to, body=body, **more)


def thanks(request):
    if request.messages[-1].role == "tool":
        return "sent"
    return write("aide" if request.member == "lead" else "lead", "thank you")


async def test_a_conversation_ends_when_all_are_quiet_with_the_leads_last_reply(world):
    script = {
        "lead": [reply(tool_call("peers"), write("aide", "what?")), "asked", "it is 42"],
        "aide": [tool_call("reply_to_peer", body="42"), "told"],
    }
    report = await world.run(room(), script)
    assert (report.status, report.result) == ("completed", "it is 42")
    world.model.assert_finished()
    listed = results(world.model.requests_from("lead")[1])[0]["peers"]
    assert [(p["name"], p["meta"]["description"]) for p in listed] == [
        ("crew/aide/aide", "Knows things")
    ]
    news, prompt, answer = await heard(world.mob, "lead")
    assert "aide (aide) joined. Knows things" in news
    assert (prompt, answer) == ("task", "[Message from aide]\n42")


async def test_a_request_is_answered_once_and_only_by_its_addressee(world):
    def respond(status):
        return tool_call(
            "send_response", peer_id="lead", in_reply_to="lead#0.1", status=status, result=7
        )

    script = {
        "lead": [tool_call("send_request", peer_id="aide", intent="count"), "a", "b", "c"],
        "aide": [reply(respond("accepted"), respond("completed"), respond("completed")), "done"],
    }
    assert (await world.run(room(), script)).result == "c"
    first, second, third = results(world.model.requests_from("aide")[1])
    assert (first["kind"], second["status"]) == ("peer_response", "sent")
    assert third["error"] == "unknown_reply_to"
    assert (await heard(world.mob, "lead"))[-1] == "[Response to lead#0.1 from aide: completed]\n7"


async def test_only_wired_peers_can_be_written_to(world):
    calls = reply(write("c", "psst"), tool_call("reply_to_peer", body="hm"))
    mob = await world.open(team(), [calls, "ok"])
    await mob.spawn_many([MemberSpec(name, "w") for name in "abc"])
    await mob.wire("a", "b")
    await ask(mob, "a", "go")
    errors = [result["error"] for result in results(world.model.requests[-1])]
    assert errors == ["peer_not_found", "no_reply_capability"]


async def test_a_turn_driven_member_hears_peers_in_its_next_turn(world):
    script = {
        "a": [write("c", "from a"), "ok"],
        "b": [write("c", "from b"), "ok"],
        "c": [tool_call("reply_to_peer", body="hm"), "ok"],
    }
    mob = await world.open(team({"w": profile(max_inline_peer_notifications=0)}), script)
    await mob.spawn_many([MemberSpec(name, "w") for name in "abc"])
    await mob.wire_many([("a", "c"), ("b", "c")])
    await ask(mob, "a", "go")
    await ask(mob, "b", "go")
    assert not world.model.requests_from("c")
    await ask(mob, "c", "now")
    assert [text.split("\n")[-1] for text in await heard(mob, "c")] == ["from a", "from b", "now"]
    assert results(world.model.requests[-1])[0]["error"] == "ambiguous_reply"


async def test_five_peers_write_mid_turn_and_a_retirement_loses_none_of_it(world):
    gate, senders = Gate(), [f"s{n}" for n in range(5)]

    def chatter(request):
        if request.messages[-1].role == "tool":
            return "ok"
        return reply(write("hub", "1"), write("hub", "2"), write("hub", "3", handling_mode="steer"))

    mob = await world.open(team({"p": peer(), "w": profile()}), {"hub": gate, "w": chatter})
    await mob.spawn_many([MemberSpec("hub", "p"), *(MemberSpec(name, "w") for name in senders)])
    await mob.wire_many([("hub", name) for name in senders])
    await gate.reached()
    await asyncio.gather(*(ask(mob, name, "go") for name in senders))
    retiring = asyncio.create_task(mob.retire_member("hub"))
    await until(lambda: mob.get_member("hub").state == "retiring")
    gate.open()
    messages, _ = await mob.context.sessions.history((await retiring).session_id, 0, 100)
    texts = [message.text for message in messages]
    for name in senders:
        assert [text[-1] for text in texts if f"from {name}]" in text] == ["1", "2", "3"]
    assert texts.index("done") < min(n for n, text in enumerate(texts) if "Message from" in text)
    assert gate.entered == 1


async def test_a_peers_steer_keeps_that_peers_order(world):
    gate = Gate()
    script = {
        "hub": [tool_call("slow"), "ok"],
        "s": [reply(write("hub", "1"), write("hub", "2", handling_mode="steer")), "ok"],
    }
    crew = team({"p": peer(), "w": profile()})
    mob = await world.open(crew, script, tools=[tool("slow", gate)])
    await mob.spawn_many([MemberSpec("hub", "p"), MemberSpec("s", "w")])
    await mob.wire("hub", "s")
    await gate.reached()
    await ask(mob, "s", "go")
    await world.settle()
    gate.open()
    await quiet(mob)
    assert [text[-1] for text in (await heard(mob, "hub"))[-2:]] == ["1", "2"]
    world.model.assert_finished()


async def test_two_members_who_thank_each_other_are_stopped_and_named(world):
    report = await world.run(room(), thanks)
    assert (report.status, report.error.cause) == ("failed", "runaway")
    assert "aide and lead passed 30 messages" in report.error.message
    queued = await kinds(world.mob, "work_queued")
    assert len([work for work in queued if work["kind"] == "peer"]) == 30


async def test_a_long_exchange_that_uses_tools_finishes_and_the_limit_can_be_raised(world):
    async def work(*_):
        return "worked"

    def script(request, *, with_tool):
        if request.messages[-1].role == "tool":
            return "sent"
        if len(world.model.requests) > 200:
            return "finished"
        return reply(tool_call("work"), thanks(request)) if with_tool else thanks(request)

    tools = [tool("work", work)]
    report = await world.run(room(), lambda r: script(r, with_tool=True), tools=tools)
    assert report.status == "completed"
    report = await world.run(room(), lambda r: script(r, with_tool=False), limits={"max_hops": 500})
    assert report.status == "completed"


async def test_the_sender_hears_that_a_peer_failed(world):
    script = {"lead": [write("aide", "help"), "asked", said], "aide": ModelError("server down")}
    report = await world.run(room(), script)
    assert report.result == "[Notice] aide could not handle your message: server down"


async def test_a_conversation_fails_with_its_lead(world):
    report = await world.run(room(), ModelError("no credit"))
    assert (report.status, report.error.message) == ("failed", "lead: no credit")


async def test_cancel_closes_streams_starts_no_call_and_ends_once(world):
    gate = Gate()
    script = {"lead": [reply(*(write("aide", str(n)) for n in range(3))), gate], "aide": gate}
    mob = await world.open(room(), script)
    run_id = await mob.start_run("go")
    await gate.reached(2)
    assert (await mob.cancel_run(run_id)).status == "canceled"
    assert (await mob.cancel_run(run_id)).status == "canceled"
    assert (gate.entered, gate.cancelled) == (2, 2)
    assert len(await kinds(mob, "flow_completed", "flow_failed", "flow_canceled")) == 1
    assert (await kinds(mob))[-1]["type"] == "flow_canceled"
    assert [(m.busy, m.queued) for m in mob.list_members()] == [(False, 0), (False, 0)]


async def test_the_lead_can_conclude(world):
    gate = Gate()

    async def conclude(_):
        await gate.reached()
        return tool_call("conclude_objective", outcome="enough")

    report = await world.run(
        room(mob=True), {"lead": [write("aide", "go"), conclude], "aide": gate}
    )
    assert (report.status, report.result, gate.cancelled) == ("completed", "enough", 1)

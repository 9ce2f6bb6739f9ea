import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.messages import Image, Text, ToolResult
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.state.events import ToolAccess
from tests.scenarios.test_roster import ask, refused
from tests.scenarios.world import Gate, heard, parked, profile, results, said, team, tool, until


async def one_member(world, model, crew=None, **options):
    mob = await world.open(crew or team(), model, **options)
    await mob.ensure_member("a", "w")
    return mob


def assert_each_call_has_one_result(request):
    blocks = [block for message in request.messages for block in message.blocks]
    calls = [call.id for message in request.messages for call in message.tool_calls]
    assert [block.call_id for block in blocks if isinstance(block, ToolResult)] == calls


async def test_queued_work_gets_its_own_turns_in_order_and_a_repeated_ref_none(world):
    mob = await one_member(world, lambda request: said(request).upper())
    refs = [await mob.send("a", text, work_ref=text) for text in ("x", "y", "x", "z")]
    assert [(await mob.wait_work(ref)).output for ref in refs] == ["X", "Y", "X", "Z"]
    assert await heard(mob, "a") == ["x", "y", "z"]


async def test_outside_work_needs_an_addressable_profile_and_sane_content(world):
    crew = team({"w": profile(external_addressable=False)})
    mob = await one_member(world, "ok", crew, limits={"max_message_chars": 100})
    await refused("not_externally_addressable", mob.send("a", "hi"))
    for content in "", "x" * 101, "\ud800":
        with pytest.raises(InputError):
            await mob.send("a", content, origin="internal")
    assert (await mob.wait_work(await mob.send("a", "hi", origin="internal"))).output == "ok"


async def test_a_full_queue_refuses(world):
    gate = Gate()
    mob = await one_member(world, gate, limits={"max_queued": 1})
    await mob.send("a", "running")
    await gate.reached()
    await mob.send("a", "waiting")
    await refused("queue_full", mob.send("a", "too much"))


async def test_a_steer_joins_the_running_turn_at_its_next_boundary(world):
    gate = Gate()
    mob = await one_member(
        world, [tool_call("slow"), "steered", "later"], tools=[tool("slow", gate)]
    )
    first = await mob.send("a", "start")
    await gate.reached()
    queued = await mob.send("a", "queued")
    steer = await mob.send("a", "turn left", handling_mode="steer")
    await world.settle()
    gate.open()
    outputs = [(await mob.wait_work(ref)).output for ref in (first, steer, queued)]
    assert outputs == ["steered", "steered", "later"]
    assert await heard(mob, "a") == ["start", "turn left", "queued"]


async def test_cancel_work_drops_a_waiting_item_or_ends_its_turn(world):
    gate = Gate()
    mob = await one_member(world, [gate, "third"])
    refs = [await mob.send("a", text) for text in ("1", "2", "3")]
    await gate.reached()
    await mob.cancel_work(refs[1])
    await mob.cancel_work(refs[0])
    statuses = [(await mob.wait_work(ref)).status for ref in refs]
    assert (statuses, gate.cancelled) == (["canceled", "canceled", "completed"], 1)
    await refused("work_not_found", mob.cancel_work(refs[0]))


async def test_cancel_all_work_leaves_the_member_idle(world):
    gate = Gate()
    mob = await one_member(world, gate)
    refs = [await mob.send("a", text) for text in ("1", "2", "3")]
    await gate.reached()
    await mob.cancel_all_work("a")
    assert {(await mob.wait_work(ref)).status for ref in refs} == {"canceled"}
    assert (gate.entered, mob.get_member("a").state) == (1, "active")


async def test_force_cancel_waits_for_the_boundary(world):
    gate = Gate("result")
    mob = await one_member(world, [tool_call("slow"), "next"], tools=[tool("slow", gate)])
    assert not await mob.force_cancel("a")
    await refused("member_not_found", mob.force_cancel("stranger"))
    work = await mob.send("a", "start")
    await gate.reached()
    assert await mob.force_cancel("a")
    await world.settle()
    gate.open()
    assert (await mob.wait_work(work)).status == "canceled"
    assert (await ask(mob, "a", "again")).output == "next"
    assert results(world.model.requests[-1]) == ["result"]


async def test_an_interrupt_during_tools_leaves_each_call_exactly_one_result(world):
    gate = Gate()

    async def quick(*_):
        return "quick"

    calls = reply(tool_call("slow"), tool_call("quick"), tool_call("slow"))
    mob = await one_member(world, [calls, "ok"], tools=[tool("slow", gate), tool("quick", quick)])
    await mob.send("a", "start")
    await gate.reached(2)
    await world.settle()
    assert await mob.hard_cancel("a")
    assert not await mob.hard_cancel("a")
    assert (await ask(mob, "a", "again")).output == "ok"
    request = world.model.requests[-1]
    assert_each_call_has_one_result(request)
    first, second, third = results(request)
    assert (first["error"], second, third["error"]) == (
        "outcome_unknown",
        "quick",
        "outcome_unknown",
    )


@pytest.mark.parametrize("flags", [{}, {"idempotent": True}, {"read_only": True}])
async def test_after_a_crash_a_recorded_result_is_reused_and_only_safe_calls_repeat(world, flags):
    gate, keys = Gate(), []

    async def noted(_, call):
        keys.append(call.key)
        return "noted"

    async def slow(_, call):
        keys.append(call.key)
        return await gate()

    tools = [tool("noted", noted), tool("slow", slow, **flags)]
    mob = await one_member(world, [reply(tool_call("noted"), tool_call("slow"))], tools=tools)
    work = await mob.send("a", "start")
    await gate.reached()
    await world.settle()
    await world.stop(hosts_too=True)
    gate.open()
    mob = await world.open(team(), ["end"], tools=tools)
    assert (await mob.wait_work(work)).output == "end"
    first, second = results(world.model.requests[0])
    assert first == "noted"
    if flags:
        assert (second, keys[2:]) == ("done", [keys[1]])
    else:
        assert (second["error"], len(keys)) == ("outcome_unknown", 2)


async def test_stopping_three_times_changes_no_request(world):
    async def echo(arguments, _):
        return arguments

    def script(request):
        rounds = len(results(request))
        return tool_call("echo", n=rounds) if rounds < 3 else "end"

    def shape(request):
        blocks = [block for message in request.messages for block in message.blocks]
        return request.system, [getattr(b, "content", getattr(b, "arguments", b)) for b in blocks]

    tools = [tool("echo", echo)]
    mob = await one_member(world, script, tools=tools)
    await ask(mob, "a", "start")
    unbroken = shape(world.model.requests[-1])
    await mob.respawn_member("a")
    gate = Gate()
    mob = await world.open(team(), [script, gate], tools=tools)
    work = await mob.send("a", "start")
    for lines in [script, gate], [script, gate], [script]:
        await gate.reached()
        gate.entered = 0
        await world.stop(hosts_too=True)
        mob = await world.open(team(), lines, tools=tools)
    assert (await mob.wait_work(work)).output == "end"
    assert shape(world.model.requests[-1]) == unbroken


async def test_bad_calls_are_errors_for_the_model_and_the_turn_goes_on(world):
    async def broken(*_):
        raise KeyError("oops")

    async def large(*_):
        return "x" * 500

    strict = tool("strict", broken)
    strict.input_schema["required"] = ["n"]
    calls = reply(*map(tool_call, ("absent", "strict", "broken", "large")))
    tools = [strict, tool("broken", broken), tool("large", large)]
    mob = await one_member(world, [calls, "ok"], tools=tools, limits={"max_tool_result_chars": 200})
    assert (await ask(mob, "a", "go")).output == "ok"
    *errors, preview = results(world.model.requests[-1])
    assert [e["error"] for e in errors] == ["unknown_tool", "invalid_arguments", "tool_error"]
    assert preview.startswith("x" * 200 + "\n[cut after 200 of 500")


@pytest.mark.parametrize(
    ("fields", "policy", "allowed"),
    [
        ({}, None, ["look", "touch"]),
        ({"read_only": True}, None, ["look"]),
        ({"read_only": True}, ToolAccess("allow_list", ("touch",)), []),
        ({}, ToolAccess("read_only"), ["look"]),
        ({}, ToolAccess("allow_list", ("touch",)), ["touch"]),
        ({}, ToolAccess("deny_list", ("touch",)), ["look"]),
    ],
)
async def test_a_denied_tool_stays_listed_and_never_runs(world, fields, policy, allowed):
    async def run(*_):
        return "ran"

    tools = [tool("look", run, read_only=True), tool("touch", run)]
    script = [reply(tool_call("look"), tool_call("touch")), "ok"]
    mob = await world.open(team({"w": profile(tools=fields)}), script, tools=tools)
    await mob.spawn(MemberSpec("a", "w", tool_access_policy=policy))
    await ask(mob, "a", "go")
    request = world.model.requests[-1]
    assert [spec.name for spec in request.tools] == ["look", "touch"]
    outcomes = [r if r == "ran" else r["error"] for r in results(request)]
    assert outcomes == ["ran" if t.name in allowed else "access_denied" for t in tools]


async def test_approvals_are_decided_one_by_one_and_outlive_the_process(world):
    ran = []

    async def pay(arguments, _):
        ran.append(arguments["n"])
        return "paid"

    tools = [tool("pay", pay, approval=True)]
    mob = await one_member(world, [reply(*(tool_call("pay", n=n) for n in (1, 2, 3)))], tools=tools)
    work = await mob.send("a", "go")
    await until(lambda: len(mob.approvals()) == 3)
    first, second, third = mob.approvals()
    await mob.decide(third.call_id, True)
    await mob.decide(third.call_id, True)
    await mob.decide(first.call_id, False, "too much")
    await refused("approval_not_found", mob.decide(first.call_id, True))
    await until(lambda: ran)
    await parked(mob)
    mob = await world.open(team(), ["end"], tools=tools)
    await parked(mob)
    assert (ran, mob.approvals()) == ([3], [second])
    await mob.decide(second.call_id, True)
    assert (await mob.wait_work(work)).output == "end"
    denial, *paid = results(world.model.requests[-1])
    assert (ran, paid, denial["error"]) == ([3, 2], ["paid", "paid"], "denied")
    assert "too much" in denial["message"]


async def test_a_cut_off_reply_is_a_failure(world):
    mob = await one_member(world, [reply("half", stop="max_tokens")])
    result = await ask(mob, "a", "go")
    assert (result.status, result.output) == ("failed", "half")
    assert "max_output_tokens" in result.error


async def test_an_image_is_stored_apart_and_shown_to_the_model(world):
    mob = await one_member(world, "seen")
    image = Image("image/png", "aGVsbG8=")
    await mob.wait_work(await mob.send("a", [Text("look"), image]))
    assert world.model.requests[-1].messages[-1].blocks == (Text("look"), image)


async def test_compaction_keeps_recent_turns_and_never_parts_a_call_from_its_result(world):
    async def note(*_):
        return "noted"

    def script(request):
        assert_each_call_has_one_result(request)
        if "shorten a conversation" in request.system:
            return reply("the gist", input_tokens=7)
        line = "ok" if request.messages[-1].role == "tool" else tool_call("note")
        return reply(line, input_tokens=10 * len(request.messages))

    crew, tools = team({"w": profile(auto_compact_threshold=200)}), [tool("note", note)]
    mob = await one_member(world, script, crew, tools=tools)
    for number in range(20):
        assert (await ask(mob, "a", f"turn {number}")).output == "ok"
    requests = world.model.requests
    assert max(len(request.messages) for request in requests) < 32
    assert "the gist" in requests[-1].messages[0].text
    (asker,) = {request.mob_id for request in requests}
    assert asker == mob.id or mob.get_member("a").host  # which knows the mob by another name
    assert len(await heard(mob, "a")) == 20
    spent = sum(7 if "shorten" in r.system else 10 * len(r.messages) for r in requests)
    assert mob.get_member("a").tokens_used == spent
    before = [message.text for message in requests[-1].messages]
    await world.stop(hosts_too=True)
    mob = await world.open(team(), "ok", tools=tools)
    await ask(mob, "a", "more")
    assert [m.text for m in world.model.requests[0].messages][: len(before)] == before


async def test_one_long_turn_is_compacted_and_so_is_a_context_that_overflows(world):
    async def note(*_):
        return "noted"

    rounds = iter(range(1000))

    def script(request):
        assert_each_call_has_one_result(request)
        if "shorten a conversation" in request.system:
            return "the gist"
        if len(request.messages) > 12:
            return ModelError("too long", code="context_overflow")
        return tool_call("note") if next(rounds) < 40 else "end"

    mob = await one_member(world, script, tools=[tool("note", note)])
    assert (await ask(mob, "a", "go")).output == "end"


async def test_events_have_cursors_and_a_subscription_replays_then_follows(world):
    mob = await one_member(world, "hello")
    created, spawned = await mob.events()
    assert (created["cursor"], spawned["kind"]["agent_identity"]) == (1, "a")
    assert await mob.events(after=2) == []
    await refused("stale_cursor", mob.events(after=3))
    with mob.subscribe(after=1) as subscription:
        await ask(mob, "a", "hi")
    seen = [event async for event in subscription]
    assert [e["cursor"] for e in seen if e["cursor"]] == list(
        range(2, mob.context.state.cursor + 1)
    )
    assert [e["kind"]["delta"] for e in seen if e["kind"]["type"] == "text_delta"] == ["hello"]


async def test_a_reader_that_falls_behind_stalls_nothing_and_misses_no_stored_event(
    world, monkeypatch
):
    monkeypatch.setattr("mobpack_runtime.limits.runs.MAX_BACKLOG_BYTES", 3000)
    mob = await one_member(world, "hello")
    cursors = []
    with mob.subscribe(after=0) as subscription:
        for number in range(30):
            await ask(mob, "a", "hi")
            assert len(subscription._backlog._events) <= 10
            if number % 7 == 0:
                cursors += [event["cursor"] for event in await subscription.next_batch()]
        await world.settle()
    cursors += [event["cursor"] async for event in subscription]
    assert list(filter(None, cursors)) == list(range(1, mob.context.state.cursor + 1))

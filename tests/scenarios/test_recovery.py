"""A member after a turn that was withdrawn or rejected, and a conversation that is too long."""

import re

import pytest

from mobpack_runtime.engine.member_specs import LaunchMode, MemberSpec
from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Image, Text
from mobpack_runtime.providers.scripted import reply, tool_call
from tests.scenarios.test_roster import ask
from tests.scenarios.test_work import assert_each_call_has_one_result, one_member
from tests.scenarios.world import Gate, flow_team, heard, profile, said, step, team, tool

REJECTED = ModelError("HTTP 400", code="bad_request")
TOO_LONG = ModelError("too long", code="context_overflow")
REJECTIONS = [REJECTED, TOO_LONG, reply("", stop="refusal")]


def texts(request):
    return [message.text for message in request.messages]


def is_summarising(request):
    return "shorten a conversation" in request.system


def rejecting(verdict, poison="POISON"):
    def script(request):
        assert_each_call_has_one_result(request)
        if poison in repr(request.messages):
            return verdict
        if is_summarising(request):
            return "the gist"
        return tool_call("fetch") if said(request) == "fetch" else "ok"

    return script


async def test_a_canceled_request_is_marked_as_withdrawn(world):
    gate = Gate()
    mob = await one_member(world, gate)
    ref = await mob.send("a", "delete it all")
    await gate.reached()
    await mob.cancel_work(ref)
    await mob.wait_work(ref)
    await world.stop(hosts_too=True)
    mob = await world.open(team())
    await ask(mob, "a", "say hello")
    await ask(mob, "a", "again")
    first, note, *rest = texts(world.model.requests[-1])
    assert (first, rest) == ("delete it all", ["say hello", "ok", "again"])
    assert "was canceled" in note
    assert "withdrawn" in note
    assert await heard(mob, "a") == ["delete it all", "say hello", "again"]


@pytest.mark.parametrize("ending", ["failed", "timed out"])
async def test_a_failed_or_late_request_is_marked_as_withdrawn(world, ending):
    line = ModelError("down") if ending == "failed" else Gate()
    timeout = {} if ending == "failed" else {"timeout_ms": 500}
    await world.run(flow_team({"one": step(message="first", **timeout)}), [line])
    await world.run(flow_team({"one": step(message="second")}))
    first, note, second = texts(world.model.requests[-1])
    assert (first, second) == ("first", "second")
    assert ending in note


@pytest.mark.parametrize("verdict", REJECTIONS)
@pytest.mark.parametrize(
    "prompt", ["POISON", [Text("see"), Image("image/POISON", "aGk=")], "fetch"]
)
async def test_a_member_recovers_from_what_its_provider_rejects(world, verdict, prompt):
    async def fetch(*_):
        return "POISON"

    tools = [tool("fetch", fetch)]
    mob = await one_member(world, rejecting(verdict), tools=tools)
    await ask(mob, "a", "good")
    assert (await ask(mob, "a", prompt)).status == "failed"
    await world.stop(hosts_too=True)
    mob = await world.open(team(), rejecting(verdict), tools=tools)
    assert (await ask(mob, "a", "next")).output == "ok"
    (request,) = world.model.requests
    assert texts(request)[:2] == ["good", "ok"]
    assert (await heard(mob, "a"))[1] == (prompt if isinstance(prompt, str) else "see")


@pytest.mark.parametrize("verdict", [REJECTED, TOO_LONG])
async def test_a_bad_prompt_that_got_no_verdict_does_not_fail_the_next_turn(world, verdict):
    mob = await one_member(world, ["ok", ModelError("down")])
    await ask(mob, "a", "good")
    await ask(mob, "a", "POISON")
    mob = await world.open(team(), rejecting(verdict))
    assert (await ask(mob, "a", "next")).output == "ok"
    calls = len(world.model.requests)
    assert (await ask(mob, "a", "and next")).output == "ok"
    assert len(world.model.requests) == calls + 1
    assert texts(world.model.requests[-1])[:2] == ["good", "ok"]


async def test_a_fork_recovers_from_a_bad_prompt_in_its_copy(world):
    mob = await one_member(world, rejecting(REJECTED))
    for prompt in "good", "POISON", "fine":
        await ask(mob, "a", prompt)
    await mob.spawn(MemberSpec("b", "w", launch_mode=LaunchMode("fork", source="a")))
    await ask(mob, "b", "one")
    assert (await ask(mob, "b", "two")).output == "ok"
    assert {"good", "fine"} < {*texts(world.model.requests[-1])}


async def test_a_provider_that_rejects_everything_costs_no_earlier_history(world):
    picture = Image("image/png", "aGk=")
    mob = await one_member(world, "ok")
    await ask(mob, "a", [picture])
    mob = await world.open(team(), REJECTED)
    for _ in range(3):
        await ask(mob, "a", "hello")
    await ask(await world.open(team()), "a", "hello")
    assert world.model.requests[-1].messages[0].blocks == (picture,)


@pytest.mark.parametrize(
    "summary",
    [reply("half", stop="max_tokens"), reply("no", stop="refusal"), "<think>hm</think>", REJECTED],
)
async def test_a_bad_summary_replaces_nothing(world, summary):
    def script(request):
        return summary if is_summarising(request) else reply("ok", input_tokens=500)

    mob = await one_member(world, script, team({"w": profile(auto_compact_threshold=200)}))
    prompts = [f"fact {number}" for number in range(10)]
    for prompt in prompts:
        assert (await ask(mob, "a", prompt)).output == "ok"
    assert texts(world.model.requests[-1])[::2] == prompts
    assert sum(map(is_summarising, world.model.requests)) == 2


async def test_every_message_is_summarised_when_the_request_for_that_overflows(world):
    def script(request):
        whole = "\n".join(texts(request))
        if len(whole) > (1500 if is_summarising(request) else 5500):
            return TOO_LONG
        return " ".join(re.findall(r"fact-\d+", whole)) if is_summarising(request) else "ok"

    mob = await one_member(world, script)
    facts = [f"fact-{number}" for number in range(11)]
    for fact in facts:
        assert (await ask(mob, "a", f"{fact} {'and so on ' * 50}")).output == "ok"
    summary, _ = texts(world.model.requests[-1])
    assert re.findall(r"fact-\d+", summary) == facts[:10]

"""Which turns owe an answer, and which may end in silence."""

import pytest

from mobpack_runtime.providers.scripted import tool_call
from tests.scenarios.test_roster import ask
from tests.scenarios.test_work import one_member
from tests.scenarios.world import flow_team, peer, profile, results, step, team


@pytest.mark.parametrize("silence", ["", " \n", "<think>Hm.</think>"])
async def test_a_silent_step_is_asked_again_and_then_fails(world, silence):
    crew = flow_team({"one": step()})
    assert (await world.run(crew, [silence, "here"])).result == "here"
    assert not world.model.requests[-1].repairing
    report = await world.run(crew, silence)
    assert report.status == "failed"
    assert "no answer" in report.error.message
    assert len(world.model.requests) == 3


async def test_a_message_from_outside_is_owed_an_answer(world):
    mob = await one_member(world, ["", "here", "", "", ""])
    assert (await ask(mob, "a", "hi")).output == "here"
    assert (await ask(mob, "a", "hi")).status == "failed"


async def test_a_delegated_task_is_owed_an_answer(world):
    script = {"a": [tool_call("delegate", task="count"), "done"], "*": ["", "seven"]}
    mob = await one_member(world, script, team({"w": profile(tools={"mob": True})}))
    await ask(mob, "a", "go")
    assert "seven" in str(results(world.model.requests[-1]))


async def test_a_lead_may_hand_on_in_silence_but_owes_the_result(world):
    crew = team(
        {"lead": peer(), "aide": peer()},
        orchestrator={"profile": "lead"},
        wiring={"auto_wire_orchestrator": True},
    )
    script = {
        "lead": [tool_call("send_message", peer_id="aide", body="sum?"), "", "", "It is 7."],
        "aide": [tool_call("send_message", peer_id="lead", body="7"), ""],
    }
    report = await world.run(crew, script)
    assert (report.status, report.result) == ("completed", "It is 7.")
    world.model.assert_finished()


async def test_a_member_may_hear_a_peer_in_silence(world):
    crew = team(
        {"lead": peer(), "aide": peer()},
        orchestrator={"profile": "lead"},
        wiring={"auto_wire_orchestrator": True},
    )
    script = {
        "lead": [tool_call("send_message", peer_id="aide", body="fyi"), "Told."],
        "aide": [""],
    }
    assert (await world.run(crew, script)).result == "Told."
    world.model.assert_finished()

"""What counts as a member's answer."""

import pytest

from mobpack_runtime.messages import Reasoning, Text
from tests.scenarios.world import flow_team, profile, said, step

VERDICT = {"type": "object", "properties": {"approved": {"type": "boolean"}}}
YES = '```json\n{"approved": true}\n```'


def judging(schema):
    judge = profile(output_schema=schema) if schema else profile()
    return flow_team({"one": step(output_format="json")}, {"w": judge})


@pytest.mark.parametrize("schema", [VERDICT, None])
async def test_a_draft_in_the_thinking_is_not_the_answer(world, schema):
    report = await world.run(judging(schema), [f'<think>\n{YES}\n</think>\n{{"approved": false}}'])
    assert report.result == {"approved": False}


async def test_a_text_step_loses_its_thinking_and_the_transcript_keeps_it(world):
    report = await world.run(flow_team({"one": step()}), ["<think>Hm.</think>\n\nYes."])
    assert report.result == "Yes."
    (member,) = world.mob.list_members()
    messages, _ = await world.mob.history(member.identity)
    assert messages[-1].blocks == (Reasoning("Hm."), Text("Yes."))


@pytest.mark.parametrize("schema", [VERDICT, None])
@pytest.mark.parametrize("rest", ['```\n{"approved": false}\n```', 'No, {"approved": false}.'])
async def test_differing_candidates_are_asked_about(world, schema, rest):
    report = await world.run(judging(schema), [f"{YES}\n{rest}", {"approved": False}])
    assert report.result == {"approved": False}
    assert "more than one" in said(world.model.requests[-1])


async def test_a_model_that_never_settles_on_one_candidate_fails(world):
    report = await world.run(judging(VERDICT), f'{YES}\n{{"approved": false}}')
    assert report.status == "failed"
    assert "more than one" in report.error.message
    assert len(world.model.requests) == 3


@pytest.mark.parametrize("schema", [VERDICT, None])
@pytest.mark.parametrize("silence", ["", f"<think>{YES}"])
async def test_an_empty_json_reply_is_asked_for_again(world, schema, silence):
    report = await world.run(judging(schema), [silence, {"approved": False}])
    assert report.result == {"approved": False}

"""A step, or a member, waits for a person's answer."""

import pytest

from mobpack_runtime.errors import InputError
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.rpc import Connection
from mobpack_runtime.runs.service import RunRequest
from tests.scenarios.test_maps import crew, shout
from tests.scenarios.world import Gate, parked, results, step, team

LAW = step(role="", message="Which law applies to {{ params.prompt }}?", kind="ask")
STEPS = {"law": LAW, "review": step(message="under {{ steps.law }}", after=["law"])}


async def test_a_run_parks_on_its_question_and_goes_on_with_the_answer_after_a_restart(world):
    await world.open(crew(STEPS), shout)
    run = await world.runtime.runs.start(crew(STEPS), RunRequest(prompt="this", mob="m"))
    report = await run.wait_or_park()
    (question,) = report.questions
    assert (report.status, question.text) == ("parked", "Which law applies to this?")
    await world.stop()
    async with world.another_runtime() as other:
        stored = await other.runs.get(report.run_id)
    assert (stored.status, stored.questions) == ("parked", [question])

    mob = await world.open(crew(STEPS), shout)
    client = Connection(world.runtime, None)
    await client.call(
        "question/answer", {"mob_id": "m", "question_id": question.question_id, "value": "Irish"}
    )
    report = await mob.wait_run(report.run_id)
    assert (report.outputs, report.questions) == ({"law": "Irish", "review": "UNDER IRISH"}, [])
    assert not mob.context.state.questions


@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [(None, " ", "12"), (None, 12, "[1]"), ({"type": "integer", "minimum": 1}, 0, 3)],
)
async def test_an_answer_that_does_not_fit_is_refused_and_the_question_stays(
    world, schema, wrong, right
):
    mob = await world.open(crew({"law": LAW}, schemas=schema and {"law": schema}))
    run_id = await mob.start_run("this")
    await parked(mob)
    (question,) = mob.questions()
    with pytest.raises(InputError, match="does not fit"):
        await mob.answer(question.question_id, wrong)
    with pytest.raises(InputError, match=f"these do: {question.question_id}"):
        await mob.answer("another", right)
    await mob.answer(question.question_id, right)
    assert (await mob.wait_run(run_id)).result == right


async def test_a_run_is_not_parked_while_another_step_works(world):
    gate = Gate()
    mob = await world.open(crew({"work": step(), "law": LAW}), gate)
    await mob.start_run("this")
    await gate.reached()
    assert mob.questions() and not mob.context.is_parked()
    gate.open()
    await parked(mob)


async def test_cancelling_withdraws_the_question(world):
    mob = await world.open(crew(STEPS))
    run_id = await mob.start_run("this")
    await parked(mob)
    assert (await mob.cancel_run(run_id)).status == "canceled"
    assert mob.questions() == []


async def test_a_member_asks_with_its_tool_and_is_answered_after_a_restart(world):
    asker = team(extension={"profiles": {"w": {"ask": True}}})
    mob = await world.open(asker, [tool_call("ask_user", question="Tea?", choices=["yes", "no"])])
    run_id = await mob.start_run("serve")
    await parked(mob)
    await world.stop(hosts_too=True)

    await world.open(asker, ["poured"])
    asked = []

    def answerer(question):
        asked.append((question.identity, question.text, question.schema["enum"]))
        return "yes"

    run = await world.runtime.runs.resume(run_id)
    assert (await run.wait_or_park(answerer=answerer)).result == "poured"
    assert (asked, results(world.model.requests[-1])) == ([("w", "Tea?", ["yes", "no"])], ["yes"])

"""A member is told when the peer that it waits for is stopped or retired."""

import pytest

from mobpack_runtime.providers.scripted import tool_call
from tests.scenarios.test_comms import room, write
from tests.scenarios.world import Gate, heard, said, until

REQUEST = tool_call("send_request", peer_id="aide", intent="count")


def lead_who(asks):
    def lead(request):
        if said(request).endswith("task"):
            return asks
        return "asked" if request.messages[-1].role == "tool" else f"told: {said(request)}"

    return lead


@pytest.mark.parametrize("asks", [write("aide", "count"), REQUEST], ids=["message", "request"])
@pytest.mark.parametrize(
    ("stop", "fate"),
    [("hard_cancel", "stopped"), ("cancel_all_work", "stopped"), ("retire_member", "retired")],
)
async def test_the_sender_is_told_once_and_has_the_last_word(world, asks, stop, fate):
    gate = Gate()
    mob = await world.open(room(), {"lead": lead_who(asks), "aide": gate})
    run_id = await mob.start_run("task")
    await gate.reached()

    await getattr(mob, stop)("aide")
    report = await mob.wait_run(run_id)

    assert f"aide was {fate} before it answered" in report.result
    assert sum("before it answered" in text for text in await heard(mob, "lead")) == 1


async def test_a_request_that_an_earlier_turn_left_open_fails_at_retirement(world):
    gate = Gate("waiting")
    mob = await world.open(room(), {"lead": [REQUEST, gate, "noted"], "aide": "later"})
    run_id = await mob.start_run("task")
    await gate.reached()
    await until(lambda: mob.get_member("aide").turns)

    await mob.retire_member("aide")
    gate.open()

    assert (await mob.wait_run(run_id)).result == "noted"
    assert (await heard(mob, "lead"))[-1].startswith("[Response to lead#0.1 from aide: failed]")


async def test_a_dropped_message_is_told_of(world):
    gate = Gate()
    mob = await world.open(room(), {"lead": lead_who(write("aide", "count")), "aide": gate})
    await mob.ensure_member("aide", "aide")  # its first turn keeps it busy
    await gate.reached()
    run_id = await mob.start_run("task")
    await until(lambda: mob.get_member("aide").queued)

    await mob.cancel_all_work("aide")

    assert "aide was stopped before it answered" in (await mob.wait_run(run_id)).result


async def test_a_member_that_has_answered_owes_nothing(world):
    gate = Gate()
    aide = [tool_call("reply_to_peer", body="42"), gate]
    mob = await world.open(room(), {"lead": lead_who(write("aide", "count")), "aide": aide})
    run_id = await mob.start_run("task")
    await gate.reached()

    await mob.hard_cancel("aide")

    assert (await mob.wait_run(run_id)).result == "told: [Message from aide]\n42"

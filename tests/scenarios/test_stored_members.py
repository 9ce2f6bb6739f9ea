"""Stored members under a later version of their team, and members that have left."""

import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.rpc import Connection
from tests.scenarios.world import heard, peer, profile, quiet, said, team


def writing_to_b(request):
    if said(request) == "write":
        return tool_call("send_message", peer_id="b", body="psst")
    return tool_call("peers") if said(request) == "look" else "ok"


async def ask(mob, identity, text):
    return await mob.wait_work(await mob.send(identity, text, origin="internal"))


async def pair(world):
    mob = await world.open(team({"w": profile(), "old": profile()}), writing_to_b)
    await mob.spawn(MemberSpec("a", "w"))
    await mob.spawn(MemberSpec("b", "old"))
    await mob.wire("a", "b")
    return mob


async def test_a_member_whose_role_is_gone_harms_nobody_and_moves_when_told(world):
    mob = await pair(world)
    await ask(mob, "b", "before")
    renamed = team({"w": profile(), "new": profile()})
    mob = await world.open(renamed, writing_to_b, options={"keep_lost_roles": True})
    assert mob.get_member("b").state == "broken"
    assert (await ask(mob, "a", "look")).status == "completed"
    assert "no profile 'old'" in (await ask(mob, "b", "meanwhile")).error
    with pytest.raises(MobError, match="no profile 'old'"):
        await mob.respawn_member("b")
    assert (await heard(mob, "b"))[-1] == "before"

    mob = await world.open(renamed, "ok", options={"renamed_roles": {"old": "new"}})
    assert (await ask(mob, "b", "after")).error == ""
    assert (await heard(mob, "b"))[-2:] == ["before", "after"]
    assert [member.identity for member in mob.find_members(profile="new")] == ["b"]


async def test_a_member_follows_its_profiles_mode_unless_its_spec_chose_one(world):
    mob = await pair(world)
    await mob.spawn(MemberSpec("c", "old", runtime_mode="turn_driven"))
    await ask(mob, "a", "write")
    awake = team({"w": profile(), "old": peer()})
    mob = await world.open(awake, writing_to_b)
    await ask(mob, "b", "go")  # it first hears what it was sent in its old mode
    mob = await world.open(awake, writing_to_b)
    assert [mob.get_member(name).runtime_mode for name in "bc"] == [
        "autonomous_host",
        "turn_driven",
    ]
    await ask(mob, "a", "write")
    await quiet(mob)
    assert mob.get_member("b").turns == 2


async def test_a_retired_members_transcript_is_read_by_the_cursor_of_its_spawn(world):
    mob = await pair(world)
    await ask(mob, "a", "look")
    whole, _ = await mob.history("a")
    await mob.retire_member("a")
    await mob.spawn(MemberSpec("a", "w"))
    spawns = [e["cursor"] for e in await mob.events() if e["kind"]["type"] == "member_spawned"]
    await world.open(mob.team)
    connection = Connection(world.runtime, None)

    def history(cursor):
        return connection.call("mob/history", {"mob_id": "m", "identity": "a", "spawned": cursor})

    assert [m.blocks for m in (await history(spawns[0])).messages] == [m.blocks for m in whole]
    assert (await history(spawns[2])).total == 0
    for cursor in 0, 1, spawns[1], 10**6:
        with pytest.raises(MobError, match="did not spawn"):
            await history(cursor)

"""A stored mob that is opened with a new version of its team."""

from mobpack_runtime.engine.member_specs import MemberSpec
from tests.scenarios.world import flow_team, profile, step


async def asked(world, mob, identity="a"):
    assert (await mob.wait_work(await mob.send(identity, "hi"))).status == "completed"
    return world.model.requests[-1]


def version(number, **fields):
    worker = profile(
        model=f"gpt-{number}",
        skills=["job"],
        provider_params={"temperature": number / 10},
        **fields,
    )
    skills = {"job": {"source": "inline", "content": f"Skill {number}"}}
    return flow_team({"one": step()}, {"w": worker}, skills=skills)


async def test_a_member_takes_the_whole_of_its_new_profile(world):
    await world.run(version(1))
    await world.run(version(2, tools={"mob": True}))
    (request,) = world.model.requests
    assert request.model == "openai/gpt-2"
    assert request.params.temperature == 0.2
    assert request.system.startswith("Skill 2")
    assert "delegate" in [tool.name for tool in request.tools]
    assert [message.text for message in request.messages] == ["go", "ok", "go"]


async def test_parameters_that_a_profile_drops_are_dropped(world):
    await world.run(version(1))
    await world.run(flow_team({"one": step()}))
    assert world.model.requests[-1].params is None


async def test_a_model_chosen_for_one_member_stays(world):
    mob = await world.open(version(1))
    await mob.spawn(MemberSpec("a", "w", model="openai/gpt-mine"))
    request = await asked(world, await world.open(version(2)))
    assert request.model == "openai/gpt-mine"
    assert request.params.temperature == 0.2

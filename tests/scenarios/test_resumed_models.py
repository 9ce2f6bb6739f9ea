"""The model of a session that a later spawn resumes."""

from mobpack_runtime.engine.member_specs import LaunchMode, MemberSpec
from tests.scenarios.test_new_versions import asked, version
from tests.scenarios.world import team


async def test_a_resumed_session_keeps_its_own_model_unless_the_profile_overrides_it(world):
    mob = await world.open(team())
    member = await mob.spawn(MemberSpec("a", "w", model="openai/gpt-mine"))
    await mob.retire_member("a")
    await mob.spawn(MemberSpec("a", "w", launch_mode=LaunchMode("resume", member.session_id)))
    assert (await asked(world, mob)).model == "openai/gpt-mine"
    assert (await asked(world, await world.open(version(2)))).model == "openai/gpt-mine"
    overriding = version(3, resume_overrides=["model"])
    assert (await asked(world, await world.open(overriding))).model == "openai/gpt-3"

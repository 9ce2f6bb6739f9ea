"""Ways to work with one member that only remote clients need. All raise MobpackError."""

from msgspec import Struct

from mobpack_runtime.engine.content import check_text, user_message
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.member_specs import (
    IDLE_RETIRE_LABEL,
    LaunchMode,
    MemberSnapshot,
    MemberSpec,
    check_spec,
)
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import IDLE_RETIRE_SECONDS
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.state.mob_state import Spending


class HelperResult(Struct, frozen=True):
    member: MemberSnapshot
    output: str
    usage: Spending


async def append_context(mob: MobContext, identity: str, text: str, key: str | None) -> bool:
    """Add to the member's system prompt from its next turn on. False if `key` was used before."""
    mob.require_running("add context")
    await user_message(text, mob.attachments, mob.limits)
    journal = mob.log.journal
    member = mob.members.get(identity)
    receipt = f"{mob.log.prefix}context/{member.spawn.session_id}/{key}"
    seen = None
    while key is not None and member.spawn is not seen:  # again, if another call came meanwhile
        seen = member.spawn
        await journal.sync()
        if await journal.store.get(receipt):
            return False
        mob.members.get(identity, seen.fence_token)
    instructions = (*member.spawn.instructions, text)
    check_text("".join(instructions), mob.limits)
    mob.members.update(member, instructions)
    if key is not None:
        journal.put(receipt, b"1")
    await journal.sync()
    return True


async def ask_helper(
    mob: MobContext,
    prompt: str,
    *,
    identity: str | None,
    profile: str | None,
    model: str | None,
    launch: LaunchMode,
) -> HelperResult:
    """Spawn a member, give it one turn and retire it."""
    mob.require_running("spawn")
    task = await user_message(prompt, mob.attachments, mob.limits)
    if profile is None and launch.source is not None:
        profile = mob.members.get(launch.source).spawn.role
    profiles = mob.team.definition.profiles
    spec = MemberSpec(
        identity=identity or f"helper-{new_id()}",
        profile=profile or ("worker" if "worker" in profiles else next(iter(profiles))),
        labels={IDLE_RETIRE_LABEL: str(int(IDLE_RETIRE_SECONDS))},  # should this process die first
        runtime_mode="turn_driven",
        model=model,
        launch_mode=launch,
    )
    check_spec(spec)
    budget_name = mob.budgets.open(mob.log)
    budget = mob.state.budgets[budget_name]
    helper, work_ref = await mob.members.start_helper(spec, task, budget=budget_name)
    finishing = mob.members.finish_helper(helper, work_ref)
    ended, last_seen = await mob.until(finishing, None, "the helper")
    assert last_seen is not None
    if ended.status != "completed":
        raise MobError(f"the helper's turn was {ended.status}. {ended.error}", code="helper_failed")
    usage = budget.spending.get(spec.identity, Spending())
    return HelperResult(last_seen, await mob.members.text_of(ended), usage)

"""Operations for a mob's callers that are made of its plainer ones. All raise MobpackError."""

import asyncio
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from mobpack_runtime.engine.content import check_text, user_message
from mobpack_runtime.engine.members import LaunchMode, MemberSnapshot, MemberSpec
from mobpack_runtime.engine.operations import MemberOperations
from mobpack_runtime.engine.roster import IDLE_RETIRE_LABEL
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import IDLE_RETIRE_SECONDS
from mobpack_runtime.limits.server import PREVIEW_CHARS
from mobpack_runtime.state.log import new_id
from mobpack_runtime.state.mob_state import Spending


class MemberStatus(Struct, frozen=True):
    """A member, and how its last turn ended if it has had one."""

    member: MemberSnapshot
    last_status: str | None
    output_preview: str | None
    error: str | None


class HelperResult(Struct, frozen=True):
    member: MemberSnapshot
    output: str
    usage: Spending


TurnOutcome = Literal["completed", "failed", "timed_out", "replaced"]


async def member_status(mob: MemberOperations, identity: str) -> MemberStatus:
    member = mob.roster.get(identity)
    seen, last = mob.roster.snapshot(member), member.last
    if last is None:
        return MemberStatus(seen, None, None, seen.error)
    replies = await mob.log.messages.fetch([last.reply] if last.reply else [])
    preview = replies[0].text[:PREVIEW_CHARS] if replies else None
    return await mob.committed(
        MemberStatus(seen, last.status, preview, seen.error or last.error or None)
    )


async def wait_turn(
    mob: MemberOperations, identity: str, turns: int, fence_token: int | None, timeout: float
) -> TurnOutcome:
    """Wait until the member has ended more than `turns` turns, or is retired or rebound."""
    member = mob.roster.get(identity)
    fence_token = member.spawn.fence_token if fence_token is None else fence_token
    with mob.subscribe() as changes, suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while mob.log.state.members.get(identity) is member:
                if member.spawn.fence_token != fence_token:
                    break
                if member.last is not None and member.turns > turns:
                    return "completed" if member.last.status == "completed" else "failed"
                if not await changes.next_batch():
                    raise MobError(f"mob {mob.id} is closed", code="mob_closed")
            return "replaced"
    return "timed_out"


async def append_context(mob: MemberOperations, identity: str, text: str, key: str | None) -> bool:
    """Add to the member's system prompt from its next turn on. False if `key` was used before."""
    mob.require_running("add context")
    await user_message(text, mob.blobs, mob.budgets.default_limits)
    journal, member, seen = mob.log.journal, mob.roster.get(identity), None
    receipt = f"{mob.log.prefix}context/{member.spawn.session_id}/{key}"
    while key is not None and member.spawn is not seen:  # again, if another call came meanwhile
        seen = member.spawn
        await journal.sync()
        if await journal.store.get(receipt):
            return False
        mob.roster.get(identity, seen.fence_token)
    instructions = (*member.spawn.instructions, text)
    check_text("".join(instructions), mob.budgets.default_limits)
    mob.roster.update(member, member.spawn.labels, instructions)
    if key is not None:
        journal.put(receipt, b"1")
    return await mob.committed(True)


async def ask_helper(
    mob: MemberOperations,
    prompt: str,
    *,
    identity: str | None,
    profile: str | None,
    model: str | None,
    launch: LaunchMode,
) -> HelperResult:
    """Spawn a member, give it one turn and retire it."""
    message = await user_message(prompt, mob.blobs, mob.budgets.default_limits)
    if profile is None and launch.source is not None:
        profile = mob.get_member(launch.source).profile
    profiles = mob.team.definition.profiles
    spec = MemberSpec(
        identity or f"helper-{new_id()}",
        profile or ("worker" if "worker" in profiles else next(iter(profiles))),
        {IDLE_RETIRE_LABEL: str(int(IDLE_RETIRE_SECONDS))},  # in case this process dies first
        runtime_mode="turn_driven",
        model=model,
        launch_mode=launch,
    )
    await mob.spawn(spec)
    helper, name = mob.roster.get(spec.identity), mob.budgets.open(mob.log)
    budget = mob.log.state.budgets[name]
    try:
        work_ref = mob.lanes.submit(helper, mob.log.messages.keep(message), "host", name)
        done = await mob.wait_work(work_ref)
        seen = mob.roster.snapshot(helper, "completed")
    finally:
        if not mob.closed.done() and mob.log.state.members.get(spec.identity) is helper:
            await mob.retire_member(spec.identity)
    if done.status != "completed":
        raise MobError(f"the helper's turn was {done.status}. {done.error}", code="helper_failed")
    return HelperResult(seen, done.output, budget.spending.get(spec.identity, Spending()))

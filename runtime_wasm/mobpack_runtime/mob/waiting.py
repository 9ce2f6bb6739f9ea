"""Waiting for a member, whoever drives its mob. All raise MobpackError.

What has happened already is only read, and so is a mob that another process drives. A mob that
nobody drives is opened, because nothing else would end the wait.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from mobpack_runtime.engine.member_specs import MemberSnapshot, WorkResult
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import POLL_SECONDS
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.mob.view import MobView
from mobpack_runtime.state.mob_state import Member, MobState

TurnOutcome = Literal["completed", "failed", "timed_out", "replaced"]


class TurnEnd(Struct, frozen=True):
    outcome: TurnOutcome
    member: MemberSnapshot | None


async def wait_work(
    runtime: Runtime, mob_id: str, work_ref: str, timeout: float | None
) -> WorkResult:
    def is_over(state: MobState) -> bool:
        return work_ref not in state.host_work

    if mob := runtime.find(mob_id):
        return await mob.wait_work(work_ref, timeout)
    if timeout is None:
        timeout = runtime.setup.options.limits.max_seconds
    view = await runtime.look_at(mob_id)
    seconds_left = await _follow(runtime, view, is_over, timeout)
    if mob := runtime.find(mob_id):
        return await mob.wait_work(work_ref, seconds_left)
    if not is_over(view.log.state):
        raise _timed_out(f"work {work_ref}", timeout)
    ended = view.log.state.outcomes.get(work_ref)
    if ended is None:
        raise MobError(f"there is no recent work '{work_ref}'", code="work_not_found")
    replies = await view.log.messages.fetch([ended.reply] if ended.reply else [])
    output = replies[0].text if replies else ""
    return WorkResult(work_ref, ended.agent_identity, ended.status, output, ended.error)


async def wait_kickoff(
    runtime: Runtime, mob_id: str, identities: Sequence[str] | None, timeout: float
) -> list[MemberSnapshot]:
    if mob := runtime.find(mob_id):
        return await mob.wait_kickoff(identities, timeout)
    view = await runtime.look_at(mob_id)
    members = [view.directory.get(name) for name in identities or view.log.state.members]

    def is_over(_: MobState) -> bool:
        return not any(map(_awaits_kickoff, members))

    seconds_left = await _follow(runtime, view, is_over, timeout)
    if mob := runtime.find(mob_id):
        return await mob.wait_kickoff(identities, seconds_left)
    if not is_over(view.log.state):
        raise _timed_out("the kickoff", timeout)
    return [view.directory.snapshot(member) for member in members]


def _awaits_kickoff(member: Member) -> bool:
    has_one = any(work.kind == "kickoff" for work in [*member.turn, *member.queue.values()])
    return has_one and member.kickoff in ("pending", "starting")


async def wait_turn(
    runtime: Runtime,
    mob_id: str,
    identity: str,
    *,
    after_turns: int,
    fence_token: int | None,
    timeout: float,
) -> TurnEnd:
    """Wait until the member has ended more than `after_turns` turns, or is retired or rebound."""
    view = await runtime.look_at(mob_id)
    present_token = view.get_member(identity).fence_token
    wanted_token = present_token if fence_token is None else fence_token

    def outcome_in(state: MobState) -> TurnOutcome | None:
        member = state.members.get(identity)
        if member is None or member.spawn.fence_token != wanted_token:
            return "replaced"
        if member.last is None or member.turns <= after_turns:
            return None
        return "completed" if member.last.status == "completed" else "failed"

    seconds_left = await _follow(runtime, view, outcome_in, timeout)
    if mob := runtime.find(mob_id):
        view = await runtime.look_at(mob_id)
        await _wait_here(mob, outcome_in, seconds_left)
    state = view.log.state
    member = view.get_member(identity) if identity in state.members else None
    end = TurnEnd(outcome_in(state) or "timed_out", member)
    await view.log.journal.sync()
    return end


async def _wait_here(mob: Mob, is_over: Callable[[MobState], object], seconds: float) -> None:
    with mob.subscribe() as changes, suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not is_over(mob.context.state):
                if not await changes.next_batch():
                    raise MobError(f"mob {mob.id} is closed", code="mob_closed")


async def _follow(
    runtime: Runtime, view: MobView, is_over: Callable[[MobState], object], seconds: float
) -> float:
    """Read on until the wait is over, the mob is open here or time is up. Return the time left."""
    while not (runtime.find(view.id) or is_over(view.log.state)):
        if await _open_if_undriven(runtime, view.id) or seconds <= 0:
            break
        pause = min(POLL_SECONDS, seconds)
        await asyncio.sleep(pause)  # another process's writes make no event here
        seconds -= pause
        await view.read_on()
    return seconds


async def _open_if_undriven(runtime: Runtime, mob_id: str) -> bool:
    if await runtime.is_driven(mob_id):
        return False
    try:
        await runtime.mob(mob_id)
    except MobError as error:
        if error.code != "mob_busy":
            raise
        return False
    return True


def _timed_out(what: str, seconds: float) -> MobError:
    return MobError(f"{what} took longer than {seconds:g} s", code="timed_out")

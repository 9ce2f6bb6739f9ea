"""More ways to work with one member: its last turn, context, helpers and live control."""

from typing import Annotated

from msgspec import Meta

from mobpack_runtime.engine.member_specs import (
    LaunchMode,
    MemberSnapshot,
)
from mobpack_runtime.limits.runs import MAX_IDENTITY_CHARS, READY_SECONDS
from mobpack_runtime.mob import conversations, waiting
from mobpack_runtime.mob.conversations import HelperResult
from mobpack_runtime.mob.view import MemberStatus
from mobpack_runtime.mob.waiting import TurnOutcome
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Fenced, Index, OfMember, OfMob, Seconds
from mobpack_runtime.rpc.table import OPERATORS, Result, method
from mobpack_runtime.rpc.work import Canceled, WorkSent


class WaitTurn(Fenced, frozen=True):
    after_turns: Index = 0
    timeout: Seconds = READY_SECONDS


class Say(OfMember, frozen=True):
    text: str


class AppendContext(Say, frozen=True):
    idempotency_key: Annotated[str, Meta(max_length=MAX_IDENTITY_CHARS)] | None = None


class AskHelper(OfMob, frozen=True):
    prompt: str
    identity: str | None = None
    profile: str | None = None
    model: str | None = None
    launch_mode: LaunchMode = LaunchMode()


class TurnEnded(Result):
    outcome: TurnOutcome
    member: MemberSnapshot | None


class ContextAppended(Result):
    applied: bool


@method("member/status", "read_history", guests=True)
async def status(c: Connection, p: OfMember) -> MemberStatus:
    """A member, and the start of its last answer."""
    return await (await c.runtime.look_at(p.mob_id)).member_status(p.identity)


@method("member/wait_turn", "list", waits=True)
async def wait_turn(c: Connection, p: WaitTurn) -> TurnEnded:
    """Wait until a member has ended more turns than `after_turns`."""
    end = await waiting.wait_turn(
        c.runtime,
        p.mob_id,
        p.identity,
        after_turns=p.after_turns,
        fence_token=p.fence_token,
        timeout=p.timeout,
    )
    return TurnEnded(outcome=end.outcome, member=end.member)


@method("member/append_context", "send_command")
async def append_context(c: Connection, p: AppendContext) -> ContextAppended:
    """Add text to a member's system prompt."""
    mob = await c.runtime.mob(p.mob_id)
    applied = await conversations.append_context(mob.context, p.identity, p.text, p.idempotency_key)
    return ContextAppended(applied)


@method("member/ask_helper", "send_command")
async def ask_helper(c: Connection, p: AskHelper) -> HelperResult:
    """Spawn a member for one turn, and get its answer."""
    c.require_launch(p.launch_mode)
    return await conversations.ask_helper(
        (await c.runtime.mob(p.mob_id)).context,
        p.prompt,
        identity=p.identity,
        profile=p.profile,
        model=p.model,
        launch=p.launch_mode,
    )


@method("live/attach", "live", OPERATORS)
async def attach(c: Connection, p: OfMember) -> MemberSnapshot:
    """The member that live control is about to watch."""
    return (await c.runtime.look_at(p.mob_id)).get_member(p.identity)


@method("live/steer", "live", OPERATORS)
async def steer(c: Connection, p: Say) -> WorkSent:
    """Join a member's turn with a message, or start one."""
    mob = await c.runtime.mob(p.mob_id)
    work_ref = await mob.send(p.identity, p.text, handling_mode="steer", origin="internal")
    return WorkSent(work_ref)


@method("live/interrupt", "live", OPERATORS)
async def interrupt(c: Connection, p: OfMember) -> Canceled:
    """End a member's turn at its next boundary."""
    return Canceled(await (await c.runtime.mob(p.mob_id)).force_cancel(p.identity))

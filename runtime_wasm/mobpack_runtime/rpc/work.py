"""The methods that give a member work, and follow, approve or cancel it."""

from typing import Any, Literal

from mobpack_runtime.engine.approvals import Approval
from mobpack_runtime.engine.member_specs import WorkResult
from mobpack_runtime.engine.questions import Question
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.messages import Block, Image, Text
from mobpack_runtime.mob import waiting
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import (
    Fenced,
    GivenFile,
    IdempotencyKey,
    Index,
    OfMember,
    OfMob,
    Seconds,
)
from mobpack_runtime.rpc.table import OPERATORS, RPC_ONLY, Done, Result, method

_KEYED_WORK = "idempotent:"  # begins each ref that is derived from a caller's key


class Send(OfMember, frozen=True):
    content: str | list[Text | Image]
    handling_mode: Literal["queue", "steer"] = "queue"
    origin: Literal["external", "internal"] = "external"
    work_ref: str | None = None
    fence_token: int | None = None
    files: list[GivenFile] = []
    idempotency_key: IdempotencyKey | None = None


class OfWork(OfMob, frozen=True):
    work_ref: str


class WaitWork(OfWork, frozen=True):
    timeout: Seconds | None = None


class History(OfMember, frozen=True):
    start: Index = 0
    limit: Index = MAX_PAGE
    spawned: Index | None = None


class Decide(OfMob, frozen=True):
    call_id: str
    approve: bool
    reason: str = ""


class WorkSent(Result):
    work_ref: str


class Canceled(Result):
    canceled: bool


class ShownMessage(Result):
    role: Literal["user", "assistant", "tool"]
    blocks: tuple[Block, ...]


class HistoryPage(Result):
    messages: list[ShownMessage]
    total: int


class Answer(OfMob, frozen=True):
    question_id: str
    value: Any


class QuestionList(Result):
    questions: list[Question]


class ApprovalList(Result):
    approvals: list[Approval]


def _keyed_ref(c: Connection, p: Send) -> str:
    from mobpack_runtime.rpc.repeats import private_digest

    if p.work_ref is not None:
        raise InputError("give a work_ref or an idempotency_key, not both", code="invalid_params")
    return _KEYED_WORK + private_digest(c, p)[:32]


async def _sent_before(c: Connection, p: Send) -> WorkSent | None:
    from mobpack_runtime.rpc.repeats import has_work

    work_ref = _keyed_ref(c, p)
    return WorkSent(work_ref) if await has_work(c, p.mob_id, work_ref) else None


@method(
    "mob/send",
    "send_command",
    rest="POST /v1/mobs/{mob_id}/members/{identity}/send",
    mcp=True,
    earlier_answer=_sent_before,
    guests=True,
    gives_work=True,
)
async def send(c: Connection, p: Send) -> WorkSent:
    """Give a member work."""
    work_ref = p.work_ref if p.idempotency_key is None else _keyed_ref(c, p)
    if p.work_ref and p.work_ref.startswith(_KEYED_WORK):
        raise InputError(f"a work_ref does not start {_KEYED_WORK!r}", code="invalid_params")
    files = []
    if p.files:
        from mobpack_runtime.rpc.files import sources_of

        files = sources_of(c, p.files)
    work_ref = await (await c.runtime.mob(p.mob_id)).send(
        p.identity,
        p.content,
        handling_mode=p.handling_mode,
        origin=p.origin,
        work_ref=work_ref,
        fence_token=p.fence_token,
        files=files,
    )
    return WorkSent(work_ref)


@method(
    "mob/wait_work",
    "read_history",
    rest="GET /v1/mobs/{mob_id}/work/{work_ref}",
    mcp=True,
    awaits_work=True,
    guests=True,
)
async def wait_work(c: Connection, p: WaitWork) -> WorkResult:
    """Wait for a member's answer to work."""
    return await waiting.wait_work(c.runtime, p.mob_id, p.work_ref, p.timeout)


@method("mob/cancel_work", "cancel", rest="DELETE /v1/mobs/{mob_id}/work/{work_ref}", guests=True)
async def cancel_work(c: Connection, p: OfWork) -> Done:
    """Drop a queued item, or end its turn."""
    await (await c.runtime.mob(p.mob_id)).cancel_work(p.work_ref)
    return Done()


@method("mob/cancel_all_work", "cancel", guests=True)
async def cancel_all_work(c: Connection, p: Fenced) -> Done:
    """Drop a member's queue and end its turn."""
    await (await c.runtime.mob(p.mob_id)).cancel_all_work(p.identity, fence_token=p.fence_token)
    return Done()


@method(
    "mob/force_cancel",
    "cancel",
    rest="POST /v1/mobs/{mob_id}/members/{identity}/force-cancel",
    mcp=True,
    guests=True,
)
async def force_cancel(c: Connection, p: OfMember) -> Canceled:
    """End a member's turn at its next boundary."""
    return Canceled(await (await c.runtime.mob(p.mob_id)).force_cancel(p.identity))


@method("mob/hard_cancel", "cancel", RPC_ONLY, guests=True)
async def hard_cancel(c: Connection, p: OfMember) -> Canceled:
    """End a member's turn now, even mid-stream."""
    return Canceled(await (await c.runtime.mob(p.mob_id)).hard_cancel(p.identity))


@method(
    "mob/history",
    "read_history",
    rest="GET /v1/mobs/{mob_id}/members/{identity}/history",
    mcp=True,
    guests=True,
)
async def history(c: Connection, p: History) -> HistoryPage:
    """A page of a member's transcript. If it has left, `spawned` is its spawn's cursor."""
    mob = await c.runtime.look_at(p.mob_id)
    messages, total = await mob.history(p.identity, p.start, p.limit, spawned=p.spawned)
    return HistoryPage(messages=[ShownMessage(m.role, m.blocks) for m in messages], total=total)


@method("approval/list", "read_history", guests=True)
async def approvals(c: Connection, p: OfMob) -> ApprovalList:
    """The tool calls that wait for a decision."""
    mob = await c.runtime.look_at(p.mob_id)
    return ApprovalList(await mob.approvals())


@method("approval/decide", "live", OPERATORS)
async def decide(c: Connection, p: Decide) -> Done:
    """Let one waiting call run, or refuse it."""
    mob = await c.runtime.mob(p.mob_id, guarded=True)
    await mob.decide(p.call_id, p.approve, p.reason)
    return Done()


@method("question/list", "read_history", guests=True)
async def questions(c: Connection, p: OfMob) -> QuestionList:
    """The questions that wait for an answer."""
    mob = await c.runtime.look_at(p.mob_id)
    return QuestionList(await mob.questions())


@method("question/answer", "send_command", guests=True)
async def answer(c: Connection, p: Answer) -> Done:
    """Answer a waiting question. `value` fits its schema, or is text if it has none."""
    mob = await c.runtime.mob(p.mob_id, guarded=True)
    await mob.answer(p.question_id, p.value)
    return Done()

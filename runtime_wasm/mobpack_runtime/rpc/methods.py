"""The methods. Each maps its parameters onto one call of the runtime and decides nothing."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from mobpack_runtime.engine.members import MemberSpec
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.limits.runs import KICKOFF_SECONDS, MAX_PAGE, STREAM_WAIT_SECONDS
from mobpack_runtime.messages import Image, Message, Text
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.defining import DEFINED_PREFIX, define_mob
from mobpack_runtime.rpc.table import OPERATORS, RPC_ONLY, Params, method
from mobpack_runtime.runs.handle import RunHandle
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.team import describe_team

Index = Annotated[int, Meta(ge=0, le=1 << 53)]
Seconds = Annotated[float, Meta(ge=0, le=1e6)]


class StartRun(Params, frozen=True):
    flow: str | None = None
    prompt: str | None = None
    params: dict[str, Any] | None = None
    model: str | None = None
    mob: str | None = None
    subscribe: bool = False  # open a stream before the first event, so that no delta is missed


class OfRun(Params, frozen=True):
    run_id: str


class ResumeRun(OfRun, frozen=True):
    subscribe: bool = False


class RetryRun(ResumeRun, frozen=True):
    limits: dict[str, int] = {}


class CreateMob(Params, frozen=True):
    name: str | None = None


class DefineMob(CreateMob, frozen=True, kw_only=True):
    definition: dict[str, Any] | str  # text is a mob.toml


class OfMob(Params, frozen=True):
    mob_id: str


class RunIn(OfMob, frozen=True):
    flow: str | None = None
    prompt: str | None = None
    params: dict[str, Any] | None = None


class Lifecycle(OfMob, frozen=True):
    action: Literal["stop", "resume", "complete", "reset", "destroy"]


class OfMember(OfMob, frozen=True):
    identity: str


class Fenced(OfMember, frozen=True):
    fence_token: int | None = None


class Respawn(Fenced, frozen=True):
    initial_message: str | None = None


class Find(OfMob, frozen=True):
    labels: dict[str, str] = {}
    profile: str | None = None
    state: str | None = None


class Spawn(OfMob, frozen=True):
    spec: MemberSpec


class SpawnMany(OfMob, frozen=True):
    specs: list[MemberSpec]


class Reconcile(SpawnMany, frozen=True):
    retire_stale: bool = False


class WaitKickoff(OfMob, frozen=True):
    identities: list[str] | None = None
    timeout: Seconds = KICKOFF_SECONDS


class Pair(OfMob, frozen=True):
    a: str
    b: str


class Pairs(OfMob, frozen=True):
    edges: list[tuple[str, str]]


class Send(OfMember, frozen=True):
    content: str | list[Text | Image]
    handling_mode: Literal["queue", "steer"] = "queue"
    origin: Literal["external", "internal"] = "external"
    work_ref: str | None = None
    fence_token: int | None = None


class OfWork(OfMob, frozen=True):
    work_ref: str


class WaitWork(OfWork, frozen=True):
    timeout: Seconds | None = None


class History(OfMember, frozen=True):
    start: Index = 0
    limit: Index = MAX_PAGE


class Events(OfMob, frozen=True):
    after: Index = 0
    limit: Index = MAX_PAGE


class Decide(OfMob, frozen=True):
    call_id: str
    approve: bool
    reason: str = ""


class OpenStream(OfMob, frozen=True):
    after: Index | None = None


class OfStream(Params, frozen=True):
    stream_id: str


@method("pack/info", Params, "list")
async def pack_info(c: Connection, _: Params) -> object:
    """The loaded pack: its team, flows, signers and powers."""
    return describe_team(c.require_team())


@method("run/start", StartRun, "send_command")
async def run_start(c: Connection, p: StartRun) -> object:
    """Start a run, with fresh members unless it names a mob."""
    team = c.require_team()
    if p.subscribe:
        c.check_stream_room()
    request = RunRequest(flow=p.flow, prompt=p.prompt, params=p.params, model=p.model, mob=p.mob)
    return _taken_up(c, await c.runtime.runs.start(team, request, subscribe=p.subscribe))


def _taken_up(c: Connection, run: RunHandle) -> object:
    stream_id = c.add_stream(run.events) if run.events else None
    return {"run_id": run.run_id, "mob_id": run.mob_id, "stream_id": stream_id}


@method("run/resume", ResumeRun, "send_command")
async def run_resume(c: Connection, p: ResumeRun) -> object:
    """Carry on with an interrupted run. An ended one is left as it is."""
    if p.subscribe:
        c.check_stream_room()
    if run := await c.runtime.runs.resume(p.run_id, subscribe=p.subscribe):
        return _taken_up(c, run)
    ended = await c.runtime.runs.get(p.run_id)
    return {"run_id": p.run_id, "mob_id": ended.mob_id, "stream_id": None}


@method("run/retry", RetryRun, "send_command")
async def run_retry(c: Connection, p: RetryRun) -> object:
    """Go on with a failed run from the steps that failed. Only the owner may change `limits`."""
    if p.limits and c.scopes is not None:
        raise RefusedError("only the owner may change a run's limits", code="owner_only")
    if p.subscribe:
        c.check_stream_room()
    return _taken_up(c, await c.runtime.runs.retry(p.run_id, p.limits, subscribe=p.subscribe))


@method("run/wait", OfRun, "send_command", waits=True)
async def run_wait(c: Connection, p: OfRun) -> object:
    """The report once the run has ended. An interrupted run is resumed."""
    return await c.runtime.runs.wait(p.run_id)


@method("run/get", OfRun, "read_history")
async def run_get(c: Connection, p: OfRun) -> object:
    """The report as it stands."""
    return await c.runtime.runs.get(p.run_id)


@method("run/list", Params, "list")
async def run_list(c: Connection, _: Params) -> object:
    """Every stored run, newest first."""
    return {"runs": await c.runtime.runs.summaries()}


@method("run/cancel", OfRun, "cancel")
async def run_cancel(c: Connection, p: OfRun) -> object:
    """End a run for good, and report on it."""
    return await c.runtime.runs.cancel(p.run_id)


@method("mob/create", CreateMob, "send_command")
async def mob_create(c: Connection, p: CreateMob) -> object:
    """Create an empty mob from the loaded pack, or open the one of that name."""
    mob = await c.runtime.open_mob(c.require_team(), p.name)
    return {"mob_id": mob.id, "status": mob.status}


@method("mob/define", DefineMob, "send_command", RPC_ONLY)
async def mob_define(c: Connection, p: DefineMob) -> object:
    """Create a mob from a definition, or open the one so made under that name."""
    mob = await define_mob(c, p.definition, p.name)
    return {"mob_id": mob.id, "status": mob.status}


@method("mob/list", Params, "list")
async def mob_list(c: Connection, _: Params) -> object:
    """The mobs that this process drives."""
    return {"mobs": [{"mob_id": mob.id, "status": mob.status} for mob in c.runtime.open_mobs()]}


@method("mob/info", OfMob, "list")
async def mob_info(c: Connection, p: OfMob) -> object:
    """A mob's team, as `pack/info` gives it."""
    return describe_team((await c.runtime.mob(p.mob_id)).team)


@method("mob/run", RunIn, "send_command")
async def mob_run(c: Connection, p: RunIn) -> object:
    """Start a run with a mob's own team and members."""
    mob = await c.runtime.mob(p.mob_id)
    return {"run_id": await mob.start_run(p.prompt, flow=p.flow, params=p.params), "mob_id": mob.id}


@method("mob/status", OfMob, "list")
async def mob_status(c: Connection, p: OfMob) -> object:
    """A mob's state, its newest cursor and its unfinished runs."""
    mob = await c.runtime.look_at(p.mob_id)
    return {
        "mob_id": mob.id,
        "status": mob.status,
        "cursor": mob.cursor,
        "runs": mob.unfinished_runs(),
    }


@method("mob/lifecycle", Lifecycle, "retire")
async def mob_lifecycle(c: Connection, p: Lifecycle) -> object:
    """Stop, resume, complete, reset or destroy a mob."""
    mob = await c.runtime.mob(p.mob_id)
    await getattr(mob, p.action)()
    if p.action == "destroy":
        journal = await c.runtime.journal()
        journal.put(DEFINED_PREFIX + mob.id, None)
        await journal.sync()
    return {"mob_id": mob.id, "status": mob.status}


@method("mob/members", OfMob, "list")
async def members(c: Connection, p: OfMob) -> object:
    """The roster."""
    return {"members": (await c.runtime.look_at(p.mob_id)).list_members()}


@method("mob/member", OfMember, "list")
async def member(c: Connection, p: OfMember) -> object:
    """One member."""
    return (await c.runtime.look_at(p.mob_id)).get_member(p.identity)


@method("mob/find_members", Find, "list")
async def find_members(c: Connection, p: Find) -> object:
    """The members that match all that is given."""
    mob = await c.runtime.look_at(p.mob_id)
    return {"members": mob.find_members(p.labels, profile=p.profile, state=p.state)}


@method("mob/spawn", Spawn, "send_command")
async def spawn(c: Connection, p: Spawn) -> object:
    """Add a member."""
    c.require_launch(p.spec.launch_mode)
    return await (await c.runtime.mob(p.mob_id)).spawn(p.spec)


@method("mob/spawn_many", SpawnMany, "send_command")
async def spawn_many(c: Connection, p: SpawnMany) -> object:
    """Add members. Each result is a member, or a failure with its code."""
    c.require_launch(*(spec.launch_mode for spec in p.specs))
    return {"results": await (await c.runtime.mob(p.mob_id)).spawn_many(p.specs)}


@method("mob/ensure_member", Spawn, "send_command")
async def ensure_member(c: Connection, p: Spawn) -> object:
    """Add a member unless it is there."""
    c.require_launch(p.spec.launch_mode)
    return await (await c.runtime.mob(p.mob_id)).ensure_member(p.spec)


@method("mob/reconcile", Reconcile, "send_command")
async def reconcile(c: Connection, p: Reconcile) -> object:
    """Spawn the members that are missing, and on request retire the rest."""
    c.require_launch(*(spec.launch_mode for spec in p.specs))
    if p.retire_stale:
        c.require_scope("retire")
    return await (await c.runtime.mob(p.mob_id)).reconcile(p.specs, retire_stale=p.retire_stale)


@method("mob/retire", Fenced, "retire")
async def retire(c: Connection, p: Fenced) -> object:
    """Drain and remove a member."""
    mob = await c.runtime.mob(p.mob_id)
    return {"member": await mob.retire_member(p.identity, fence_token=p.fence_token)}


@method("mob/respawn", Respawn, "retire")
async def respawn(c: Connection, p: Respawn) -> object:
    """Give a member a new session, as its next generation."""
    mob = await c.runtime.mob(p.mob_id)
    return await mob.respawn_member(p.identity, p.initial_message, fence_token=p.fence_token)


@method("mob/wait_kickoff", WaitKickoff, "list", waits=True)
async def wait_kickoff(c: Connection, p: WaitKickoff) -> object:
    """Wait until members have had their first turn."""
    return {"members": await (await c.runtime.mob(p.mob_id)).wait_kickoff(p.identities, p.timeout)}


@method("mob/wire", Pair, "wire_topology")
async def wire(c: Connection, p: Pair) -> object:
    """Let two members write to each other."""
    return {"changed": await (await c.runtime.mob(p.mob_id)).wire(p.a, p.b)}


@method("mob/wire_many", Pairs, "wire_topology")
async def wire_many(c: Connection, p: Pairs) -> object:
    """Add several edges, all or none."""
    return {"wired": await (await c.runtime.mob(p.mob_id)).wire_many(p.edges)}


@method("mob/unwire", Pair, "wire_topology")
async def unwire(c: Connection, p: Pair) -> object:
    """Remove an edge."""
    return {"changed": await (await c.runtime.mob(p.mob_id)).unwire(p.a, p.b)}


@method("mob/send", Send, "send_command")
async def send(c: Connection, p: Send) -> object:
    """Give a member work."""
    work_ref = await (await c.runtime.mob(p.mob_id)).send(
        p.identity,
        p.content,
        handling_mode=p.handling_mode,
        origin=p.origin,
        work_ref=p.work_ref,
        fence_token=p.fence_token,
    )
    return {"work_ref": work_ref}


@method("mob/wait_work", WaitWork, "read_history", waits=True)
async def wait_work(c: Connection, p: WaitWork) -> object:
    """Wait for a member's answer to work."""
    return await (await c.runtime.mob(p.mob_id)).wait_work(p.work_ref, p.timeout)


@method("mob/cancel_work", OfWork, "cancel")
async def cancel_work(c: Connection, p: OfWork) -> object:
    """Drop a queued item, or end its turn."""
    await (await c.runtime.mob(p.mob_id)).cancel_work(p.work_ref)
    return {}


@method("mob/cancel_all_work", Fenced, "cancel")
async def cancel_all_work(c: Connection, p: Fenced) -> object:
    """Drop a member's queue and end its turn."""
    await (await c.runtime.mob(p.mob_id)).cancel_all_work(p.identity, fence_token=p.fence_token)
    return {}


@method("mob/force_cancel", OfMember, "cancel")
async def force_cancel(c: Connection, p: OfMember) -> object:
    """End a member's turn at its next boundary."""
    return {"canceled": await (await c.runtime.mob(p.mob_id)).force_cancel(p.identity)}


@method("mob/hard_cancel", OfMember, "cancel", RPC_ONLY)
async def hard_cancel(c: Connection, p: OfMember) -> object:
    """End a member's turn now, even mid-stream."""
    return {"canceled": await (await c.runtime.mob(p.mob_id)).hard_cancel(p.identity)}


@method("mob/history", History, "read_history")
async def history(c: Connection, p: History) -> object:
    """A page of a member's transcript."""
    mob = await c.runtime.look_at(p.mob_id)
    messages, total = await mob.history(p.identity, p.start, p.limit)
    return {"messages": [Message(m.role, m.blocks) for m in messages], "total": total}


@method("mob/events", Events, "subscribe_events")
async def events(c: Connection, p: Events) -> object:
    """A page of stored events after a cursor."""
    return {"events": await (await c.runtime.look_at(p.mob_id)).events(p.after, p.limit)}


@method("approval/list", OfMob, "read_history")
async def approvals(c: Connection, p: OfMob) -> object:
    """The tool calls that wait for a decision."""
    mob = await c.runtime.look_at(p.mob_id)
    return {"approvals": await mob.approvals()}


@method("approval/decide", Decide, "live", OPERATORS)
async def decide(c: Connection, p: Decide) -> object:
    """Let one waiting call run, or refuse it."""
    mob = await c.runtime.mob(p.mob_id, guarded=True)
    await mob.decide(p.call_id, p.approve, p.reason)
    return {}


@method("stream/open", OpenStream, "subscribe_events", RPC_ONLY)
async def stream_open(c: Connection, p: OpenStream) -> object:
    """Subscribe to a mob's events, from a cursor or from now."""
    stream = await c.runtime.subscribe(p.mob_id, p.after)
    try:
        c.check_stream_room()  # only here, as other streams may have opened meanwhile
    except MobpackError:
        stream.close()
        raise
    return {"stream_id": c.add_stream(stream)}


@method("stream/next", OfStream, "subscribe_events", RPC_ONLY, waits=True)
async def stream_next(c: Connection, p: OfStream) -> object:
    """Wait for the next batch. It may be empty. The client asks, so it sets its own pace."""
    stream = c.streams.get(p.stream_id)
    if stream is None:
        raise InputError("there is no such stream", code="stream_not_found")
    batch = await stream.next_batch(STREAM_WAIT_SECONDS)
    if stream.failure is not None and not batch:
        raise stream.failure
    return {"events": batch, "ended": stream.closed and not batch}


@method("stream/close", OfStream, "subscribe_events", RPC_ONLY)
async def stream_close(c: Connection, p: OfStream) -> object:
    """End a stream."""
    if stream := c.streams.pop(p.stream_id, None):
        stream.close()
    return {}

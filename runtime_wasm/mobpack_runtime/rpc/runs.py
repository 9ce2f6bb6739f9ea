"""The methods that start, follow and end runs."""

from typing import Any

from msgspec import structs

from mobpack_runtime.errors import MobError, RefusedError
from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import GivenFile, IdempotencyKey
from mobpack_runtime.rpc.table import Params, Result, method
from mobpack_runtime.runs.handle import RunHandle
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.service import Receipt, RunRequest
from mobpack_runtime.state.summaries import RunSummary


class StartRun(Params, frozen=True):
    flow: str | None = None
    prompt: str | None = None
    params: dict[str, Any] | None = None
    model: str | None = None
    mob: str | None = None
    files: dict[str, GivenFile | list[GivenFile]] = {}
    subscribe: bool = False  # open a stream before the first event, so that no delta is missed
    idempotency_key: IdempotencyKey | None = None


class OfRun(Params, frozen=True):
    run_id: str


class ResumeRun(OfRun, frozen=True):
    subscribe: bool = False


class RetryRun(ResumeRun, frozen=True):
    limits: dict[str, LimitValue] = {}


class AnswerRun(OfRun, frozen=True):
    question_id: str
    value: Any


class RunTakenUp(Result):
    run_id: str
    mob_id: str
    stream_id: str | None


class RunList(Result):
    runs: list[RunSummary]


def _receipt(c: Connection, p: StartRun) -> Receipt:
    from mobpack_runtime.rpc.repeats import receipt_of

    return receipt_of(c, p.idempotency_key or "", structs.replace(p, subscribe=False))


async def _started_before(c: Connection, p: StartRun) -> RunTakenUp | None:
    from mobpack_runtime.rpc.repeats import run_with
    from mobpack_runtime.rpc.streams import open_stream

    run = await run_with(c, _receipt(c, p))
    if run is None:
        return None
    stream_id = await open_stream(c, run.mob_id, run.first_cursor - 1) if p.subscribe else None
    return RunTakenUp(run_id=run.run_id, mob_id=run.mob_id, stream_id=stream_id)


@method(
    "run/start",
    "send_command",
    acts_on="new_run",
    rest="POST /v1/runs",
    earlier_answer=_started_before,
    guests=True,
    gives_work=True,
)
async def run_start(c: Connection, p: StartRun) -> RunTakenUp:
    """Start a run, with fresh members unless it names a mob."""
    team = c.require_team()
    if p.subscribe:
        c.check_stream_room()
    files = None
    if p.files:
        from mobpack_runtime.rpc.files import sources_of

        files = {name: sources_of(c, given) for name, given in p.files.items()}
    receipt = None if p.idempotency_key is None else _receipt(c, p)
    request = RunRequest(
        flow=p.flow,
        prompt=p.prompt,
        params=p.params,
        model=p.model,
        mob=p.mob,
        files=files,
        receipt=receipt,
        payer=c.grant_budget.payer if c.grant_budget else None,
    )
    return _taken_up(c, await c.runtime.runs.start(team, request, subscribe=p.subscribe))


def _taken_up(c: Connection, run: RunHandle) -> RunTakenUp:
    stream_id = c.add_stream(run.events) if run.events else None
    return RunTakenUp(run_id=run.run_id, mob_id=run.mob_id, stream_id=stream_id)


@method("run/resume", "send_command", guests=True)
async def run_resume(c: Connection, p: ResumeRun) -> RunTakenUp:
    """Carry on with an interrupted run. An ended one is left as it is."""
    if p.subscribe:
        c.check_stream_room()
    if run := await c.runtime.runs.resume(p.run_id, subscribe=p.subscribe):
        return _taken_up(c, run)
    ended = await c.runtime.runs.get(p.run_id)
    return RunTakenUp(run_id=p.run_id, mob_id=ended.mob_id, stream_id=None)


@method(
    "run/retry", "send_command", rest="POST /v1/runs/{run_id}/retry", guests=True, gives_work=True
)
async def run_retry(c: Connection, p: RetryRun) -> RunTakenUp:
    """Go on with a failed run from the steps that failed. Only the owner may change `limits`."""
    if p.limits and c.scopes is not None:
        raise RefusedError("only the owner may change a run's limits", code="owner_only")
    if p.subscribe:
        c.check_stream_room()
    return _taken_up(c, await c.runtime.runs.retry(p.run_id, p.limits, subscribe=p.subscribe))


@method("run/answer", "send_command", rest="POST /v1/runs/{run_id}/answer", mcp=True, guests=True)
async def run_answer(c: Connection, p: AnswerRun) -> RunTakenUp:
    """Answer one of a run's `questions`, and carry on with the run."""
    run = await c.runtime.runs.resume(p.run_id)
    if run is None:
        raise MobError(f"run {p.run_id} has ended, and asks nothing", code="question_not_found")
    await run.answer(p.question_id, p.value)
    return _taken_up(c, run)


@method(
    "run/wait",
    "send_command",
    rest="POST /v1/runs/{run_id}/wait",
    mcp=True,
    awaits_work=True,
    guests=True,
)
async def run_wait(c: Connection, p: OfRun) -> RunReport:
    """The report once the run has ended. An interrupted run is resumed."""
    return await c.runtime.runs.wait(p.run_id)


@method("run/get", "read_history", rest="GET /v1/runs/{run_id}", mcp=True, guests=True)
async def run_get(c: Connection, p: OfRun) -> RunReport:
    """The report as it stands."""
    return await c.runtime.runs.get(p.run_id)


@method("run/list", "list", acts_on="run_list", rest="GET /v1/runs", mcp=True, guests=True)
async def run_list(c: Connection, _: Params) -> RunList:
    """Every stored run, newest first."""
    # A guest's list costs what it has, however much others have.
    among = c.grant_budget.run_ids() if c.is_guest and c.grant_budget else None
    return RunList(await c.runtime.runs.summaries(among=among))


@method("run/cancel", "cancel", rest="POST /v1/runs/{run_id}/cancel", mcp=True, guests=True)
async def run_cancel(c: Connection, p: OfRun) -> RunReport:
    """End a run for good, and report on it."""
    return await c.runtime.runs.cancel(p.run_id)

"""What is kept of a run, and the report made from it. Neither needs the run's pack."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from mobpack_runtime.engine.approvals import Approval, stored_approvals
from mobpack_runtime.engine.budgets import CANCEL_REQUESTED, CONCLUDED
from mobpack_runtime.errors import InputError
from mobpack_runtime.ports import Store
from mobpack_runtime.runs.steps import step_output
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import timestamp
from mobpack_runtime.state.log import MobLog, mob_prefix
from mobpack_runtime.state.mob_state import Budget, RunState, Spending
from mobpack_runtime.store.journal import Journal, decode, encode
from mobpack_runtime.store.messages import MessageLog

# A stored run that says `running` is `interrupted` while no process drives its mob, or `parked` if
# it then awaits an approval.
RunStatus = Literal["running", "interrupted", "parked", "completed", "failed", "canceled"]

RUN_PREFIX = "run/"
CANCEL_PREFIX = "cancel/"
_TITLE_CHARS = 120


class RunError(Struct, frozen=True):
    cause: str
    message: str


class RunSummary(Struct, frozen=True):
    run_id: str
    mob_id: str
    flow_id: str | None
    status: RunStatus
    name: str
    digest: str | None
    title: str  # the start of its prompt
    model: str | None
    started_at: str
    first_cursor: int
    ended_at: str | None = None
    error: RunError | None = None


class RunReport(RunSummary, frozen=True, kw_only=True):
    result: Any
    outputs: dict[str, Any]
    accounting: dict[str, Any]
    approvals: list[Approval] = []


_SUMMARY = msgspec.json.Decoder(RunSummary)
_DETAIL = msgspec.json.Decoder(tuple[RunState, Budget])


def detail_key(log_prefix: str, run_id: str) -> str:
    return f"{log_prefix}run/{run_id}"


def summarise(log: MobLog, run: RunState) -> RunSummary:
    start = run.start
    prompt = start.params.get("prompt", start.params or "")
    title = prompt if isinstance(prompt, str) else encode(prompt).decode()
    return RunSummary(
        start.run_id,
        log.mob_id,
        start.flow_id,
        "running",
        log.state.name,
        log.state.digest,
        title[:_TITLE_CHARS],
        start.model,
        timestamp(run.started_at),
        run.first_cursor,
    )


def end_run(log: MobLog, run: RunState, error: RunError | None) -> RunSummary:
    """Record the run's one final event, and move it from the mob's state to documents."""
    run_id, flow_id = run.start.run_id, run.start.flow_id
    for step in [step for step in run.steps.values() if step.ended is None]:
        sent = next(iter(step.pending.values()))
        log.record(ev.StepCanceled(run_id, sent.step_id, sent.place))
    log.journal.put(detail_key(log.prefix, run_id), encode((run, log.state.budgets[run_id])))
    status: RunStatus
    if error is None:
        status = "completed"
        log.record(ev.FlowCompleted(run_id, flow_id))
    elif error.cause == CANCEL_REQUESTED:
        status = "canceled"
        log.record(ev.FlowCanceled(run_id, flow_id, error.cause))
    else:
        status = "failed"
        log.record(ev.FlowFailed(run_id, flow_id, error.message, error.cause))
    ended_at = timestamp(int(log.clock() * 1000))
    summary = structs.replace(summarise(log, run), status=status, ended_at=ended_at, error=error)
    log.journal.put(RUN_PREFIX + run_id, encode(summary))
    return summary


async def stored_summary(store: Store, run_id: str) -> RunSummary:
    """Raises InputError if there is no such run."""
    stored = await store.get(RUN_PREFIX + run_id) if run_id.isascii() else None
    if stored is None:
        raise InputError(f"there is no run {run_id!a}; list the runs", code="run_not_found")
    return decode(_SUMMARY, stored, RUN_PREFIX + run_id)


async def stored_summaries(store: Store) -> list[RunSummary]:
    """Newest first."""
    runs = [decode(_SUMMARY, value, key) for key, value in await store.scan(RUN_PREFIX)]
    return sorted(runs, key=lambda run: (run.started_at, run.first_cursor), reverse=True)


async def stored_detail(store: Store, log_prefix: str, run_id: str) -> tuple[RunState, Budget]:
    key = detail_key(log_prefix, run_id)
    return decode(_DETAIL, await store.get(key) or b"", key)


async def reply_texts(run: RunState, messages: MessageLog) -> dict[int, str]:
    numbers = [reply for step in run.steps.values() for reply in step.replies.values()]
    numbers = [number for number in (*numbers, run.last_word) if number]
    found = await messages.fetch(numbers)
    return {0: ""} | {n: message.text for n, message in zip(numbers, found, strict=True)}


async def make_report(
    summary: RunSummary, run: RunState, budget: Budget, messages: MessageLog
) -> RunReport:
    steps = [(step, step.ended) for step in run.steps.values()]
    texts, last_word = await reply_texts(run, messages), run.last_word
    outputs, result = {}, None
    for step, ended in steps:
        if type(ended) is ev.StepCompleted:
            is_result = ended.step_id == run.start.result_step
            output = step_output(step, ended, texts) if is_result or not ended.place else None
            if not ended.place:
                outputs[ended.step_id] = output
            if is_result:
                result = output
    if budget.stop and budget.stop.cause == CONCLUDED:
        result = budget.stop.reason
    elif run.start.flow_id is None:
        result = texts.get(last_word) or None
    elif run.start.result_step is None and outputs:
        result = next(iter(outputs.values())) if len(outputs) == 1 else {"steps": outputs}
    elif result is None and summary.error and summary.error.cause == "budget_exhausted":
        result = texts.get(last_word) or None  # the nearest thing to an answer that was paid for
    fields = structs.asdict(summary)
    return RunReport(**fields, result=result, outputs=outputs, accounting=_accounting(budget))


def _accounting(budget: Budget) -> dict[str, Any]:
    def shown(spending: Spending) -> dict[str, int]:
        total = spending.input_tokens + spending.output_tokens
        return structs.asdict(spending) | {"total_tokens": total}

    columns = zip(*map(structs.astuple, budget.spending.values()), strict=True)
    return {
        "usage_total": shown(Spending(*map(sum, columns))),
        "members": {name: shown(spent) for name, spent in sorted(budget.spending.items())},
    }


async def report_of(log: MobLog, run_id: str) -> RunReport:
    """The report on one of this mob's runs, ended or not. Raises InputError."""
    if run := log.state.runs.get(run_id):
        budget = log.state.budgets[run_id]
        report = await make_report(summarise(log, run), run, budget, log.messages)
        return structs.replace(report, approvals=await stored_approvals(log))
    store = log.journal.store
    summary = await stored_summary(store, run_id)
    if summary.mob_id != log.mob_id:
        raise InputError(f"run {run_id} belongs to another mob", code="run_not_found")
    if summary.status == "running":  # it ended just now
        await log.journal.sync()
        summary = await stored_summary(store, run_id)
    run, budget = await stored_detail(store, log.prefix, run_id)
    return await make_report(summary, run, budget, log.messages)


async def erase_mob(journal: Journal, mob_id: str) -> None:
    """The mob's own log goes last, so that an erasing that was cut short can be seen."""
    for run in await stored_summaries(journal.store):
        if run.mob_id == mob_id or run.mob_id.startswith(mob_id + "+"):
            journal.put(RUN_PREFIX + run.run_id, None)
    await journal.sync()
    # A member may destroy many child mobs. Their traces go when the store is next compacted.
    await journal.store.erase(f"mob/{mob_id}+", mob_prefix(mob_id), compact="+" not in mob_id)

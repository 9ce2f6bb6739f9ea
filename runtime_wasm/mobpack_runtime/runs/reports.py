"""What is kept of an ended run, and the report made from it. Neither needs the run's pack."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import structs

from mobpack_runtime.engine.approvals import Approval, pending_approvals
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, CANCEL_REQUESTED, CONCLUDED
from mobpack_runtime.engine.people import awaited_in, stored_family
from mobpack_runtime.engine.questions import Question, pending_questions
from mobpack_runtime.files import ENDED_TABLES, RunFile, outputs_in
from mobpack_runtime.runs.accounting import Accounting, accounting_of
from mobpack_runtime.runs.outputs import reply_texts, step_output
from mobpack_runtime.runs.warnings import RunWarning, warnings_of
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import timestamp
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Budget, RunState, name_and_place
from mobpack_runtime.state.summaries import (
    RunError,
    RunStatus,
    RunSummary,
    no_such_run,
    save_summary,
    stored_summary,
    summarise,
)
from mobpack_runtime.store.journal import decode, encode
from mobpack_runtime.store.messages import MessageLog


class RunReport(RunSummary, frozen=True, kw_only=True):
    """A run as it stands, with all that it has given."""

    result: Any  # the output of the flow's `result` step, or the lead's last reply
    outputs: dict[str, Any]  # of each completed step outside a loop
    accounting: Accounting
    approvals: list[Approval] = []  # the calls that wait for a person
    questions: list[Question] = []
    warnings: list[RunWarning] = []  # what its status does not say
    files: list[RunFile] = []  # those that it wrote to out/


_DETAIL = msgspec.json.Decoder(tuple[RunState, Budget])


DETAILS = "run/"  # under a mob's prefix


def detail_key(log: MobLog, run_id: str) -> str:
    return f"{log.prefix}{DETAILS}{run_id}"


def end_run(log: MobLog, run: RunState, error: RunError | None) -> RunSummary:
    """Record the run's one final event, and move it from the mob's state to documents."""
    run_id = run.start.run_id
    flow_id = run.start.flow_id
    for key in [key for key, step in run.steps.items() if step.ended is None]:
        log.record(ev.StepCanceled(run_id, *name_and_place(key)))
    log.journal.put(detail_key(log, run_id), encode((run, log.state.budgets[run_id])))
    if run.files:  # apart too, so that tidying up need not read every run
        log.journal.put(log.prefix + ENDED_TABLES + run_id, encode(run.files))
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
    save_summary(log.journal, summary)
    return summary


async def stored_detail(log: MobLog, run_id: str) -> tuple[RunState, Budget]:
    """The steps and the spending of a run that has ended. Raises StoreError."""
    key = detail_key(log, run_id)
    return decode(_DETAIL, await log.journal.store.get(key) or b"", key)


async def make_report(
    summary: RunSummary,
    run: RunState,
    budget: Budget,
    messages: MessageLog,
    known_texts: Mapping[int, str] | None = None,
) -> RunReport:
    completed = [
        (step, ended)
        for step in run.steps.values()
        if type(ended := step.ended) is ev.StepCompleted
    ]
    last_word = run.last_word
    texts = await reply_texts(run, messages, known_texts)
    outputs = {}
    result = None
    for step, ended in completed:
        if not ended.place:
            outputs[ended.step_id] = step_output(step, ended, texts)
        if run.start.gives_result(ended.step_id):
            result = step_output(step, ended, texts) if ended.place else outputs[ended.step_id]
    if budget.stop and budget.stop.cause == CONCLUDED:
        result = budget.stop.reason
    elif run.start.flow_id is None:
        result = texts.get(last_word) or None
    elif run.start.result_step is None and outputs:
        result = next(iter(outputs.values())) if len(outputs) == 1 else {"steps": outputs}
    elif result is None and summary.error and summary.error.cause == BUDGET_EXHAUSTED:
        result = texts.get(last_word) or None  # the nearest thing to an answer that was paid for
    return RunReport(
        **structs.asdict(summary),
        result=result,
        outputs=outputs,
        accounting=accounting_of(budget.spending),
        warnings=warnings_of(summary, run, budget),
        files=outputs_in(run.files),
    )


async def report_of(log: MobLog, run_id: str) -> RunReport:
    """The report on one of this mob's runs, ended or not. Raises InputError."""
    if run := log.state.runs.get(run_id):
        budget = log.state.budgets[run_id]
        report = await make_report(summarise(log, run), run, budget, log.messages)
        return with_what_waits(report, await stored_family(log))
    summary = await summary_in(log, run_id)
    if summary.status == "running":  # it ended just now
        await log.journal.sync()
        summary = await summary_in(log, run_id)
    run, budget = await stored_detail(log, run_id)
    return await make_report(summary, run, budget, log.messages)


def with_what_waits(report: RunReport, family: list[MobLog]) -> RunReport:
    return structs.replace(
        report,
        approvals=pending_approvals(family),
        questions=pending_questions(family),
        awaits=awaited_in(family),
    )


async def summary_in(log: MobLog, run_id: str) -> RunSummary:
    """Raises InputError unless the run is this mob's."""
    summary = await stored_summary(log.journal.store, run_id)
    if summary.mob_id != log.mob_id:
        raise no_such_run(run_id)  # an agent must not learn which runs others have
    return summary

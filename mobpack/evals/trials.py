"""Running one trial, or taking it up where an earlier attempt left it, and grading it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import partial

from msgspec import structs

from mobpack.evals.cells import answer_in_cell, as_the_run_types_them
from mobpack.evals.judging import judge
from mobpack.evals.ledger import Ledger, Notes
from mobpack.evals.meter import Meter
from mobpack.evals.planning import Job, Side
from mobpack.evals.reports import Trial
from mobpack.testing.decisions import CaseApprover
from mobpack.testing.expectations import check_calls, check_values, files_to_read, shown
from mobpack.testing.file_digests import content_digests
from mobpack.testing.secrets import environment_secrets
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED
from mobpack_runtime.engine.questions import Question
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.limits.evals import MAX_PROBLEMS, MAX_QUOTED_CHARS
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.offline.recording import without_secrets
from mobpack_runtime.providers.model import UNKNOWN_PRICE
from mobpack_runtime.runs.handle import Approver, RunHandle
from mobpack_runtime.runs.reports import RunReport


def not_run(job: Job) -> Trial:
    return Trial(case=job.placed.name, number=job.number, repeat=job.repeat, status="not_run")


class TrialRunner:
    def __init__(
        self,
        runtime: Runtime,
        sides: Sequence[Side],
        *,
        meter: Meter,
        ledger: Ledger,
        judge_model: str,
        approve: Approver | None,
        decidable: Sequence[Collection[str]],
    ) -> None:
        """`decidable` has, for each side, what a case may approve if `approve` is None."""
        self._runtime = runtime
        self._sides = sides
        self._meter = meter
        self._ledger = ledger
        self._judge_model = judge_model
        self._approve = approve
        self._decidable = decidable
        self._secrets = environment_secrets()

    def would_agree(self, trial: Trial) -> bool:
        """Whether a kept trial stands. One that another judge graded is only judged again."""
        return trial.judgement is None or trial.judgement.model == self._judge_model

    async def run(self, job: Job, earlier: Notes | None) -> Trial:
        """Raises StoreError."""
        try:
            found = await self._take_up(job, earlier) if earlier and earlier.run_id else None
            report, notes = found or await self._start(job)
        except (InputError, ModelError) as error:  # such as a file that cannot be read
            return structs.replace(
                not_run(job), status="error", problems=[self._quoted(str(error))]
            )
        trial = await self._grade(job, report, notes)
        if trial.status in ("passed", "failed"):
            notes.trial = trial
        self._meter.save(report.mob_id, notes)
        return trial

    async def _start(self, job: Job) -> tuple[RunReport, Notes]:
        run = await self._runtime.runs.start(self._sides[job.side].team, job.request)
        notes = self._meter.notes.setdefault(run.mob_id, Notes())
        notes.run_id = run.run_id
        self._meter.save(run.mob_id, notes)
        self._ledger.put_mob(job.key, run.mob_id)
        return await self._see_through(job, run), notes

    async def _take_up(self, job: Job, notes: Notes) -> tuple[RunReport, Notes] | None:
        """None for a run that says nothing about the team."""
        runs = self._runtime.runs
        report = await runs.get(notes.run_id)
        if report.ended_at is not None:
            is_void = report.status == "canceled" or notes.was_refused or _fault(report, notes)
            return None if is_void else (report, notes)
        if notes.was_refused or notes.unanswered:
            await runs.cancel(notes.run_id)
            return None
        self._meter.notes[report.mob_id] = notes
        await self._runtime.open_mob(self._sides[job.side].team, report.mob_id)
        run = await runs.resume(notes.run_id)
        return await (self._see_through(job, run) if run else runs.get(notes.run_id)), notes

    async def _see_through(self, job: Job, run: RunHandle) -> RunReport:
        """The mob is closed afterwards, and its tools' processes with it."""
        approve = self._approve or CaseApprover(self._decidable[job.side], job.placed.case.approve)
        try:
            report = await run.wait_or_park(approve, partial(_answer, job))
        except InputError:  # the case's answer does not fit its question
            await self._runtime.runs.cancel(run.run_id)
            raise
        if report.ended_at is None:
            await self._runtime.runs.cancel(run.run_id)
        if mob := self._runtime.find(run.mob_id):
            await mob.close()
        notes = self._meter.notes.pop(run.mob_id)
        # One run can spend the whole budget, and then meets its own limit first.
        if report.error and report.error.cause == BUDGET_EXHAUSTED and self._meter.why_stopped():
            notes.was_refused = True
        return report

    async def _grade(self, job: Job, report: RunReport, notes: Notes) -> Trial:
        spent = report.accounting["usage_total"]
        trial = structs.replace(
            not_run(job),
            run_id=report.run_id,
            cost_usd=spent["cost_usd"],
            tokens=spent["total_tokens"],
            seconds=_seconds_of(report),
        )
        if notes.was_refused:
            return trial
        if fault := _fault(report, notes):
            return structs.replace(trial, status="error", problems=[self._quoted(fault)])
        names = files_to_read(job.placed.case.expect)
        digests = await content_digests(self._runtime, report, names)
        problems = _problems(job, report, notes, digests)
        if not problems and (rubric := job.placed.case.whole_rubric):
            try:
                judgement = await judge(
                    self._meter,
                    self._judge_model,
                    rubric=rubric,
                    params=job.request.params or {},
                    result=report.result,
                )
            except (InputError, ModelError) as error:
                if error.code in (BUDGET_EXHAUSTED, UNKNOWN_PRICE):
                    return trial
                problems = [self._quoted(f"the judge failed: {error}")]
                return structs.replace(trial, status="error", problems=problems)
            judgement = structs.replace(judgement, reason=self._quoted(judgement.reason))
            trial = structs.replace(trial, judgement=judgement)
            if not judgement.passed:
                problems = [f"rubric, as judged by the model {judgement.model}: {judgement.reason}"]
        if not problems:
            return structs.replace(trial, status="passed")
        return structs.replace(
            trial,
            status="failed",
            problems=[self._quoted(problem) for problem in problems[:MAX_PROBLEMS]],
            result=None if report.result is None else self._quoted(shown(report.result)),
        )

    def _quoted(self, text: str) -> str:
        """A report is often published by CI, and a tool's result may hold a secret."""
        text = without_secrets(text, self._secrets)
        return text if len(text) <= MAX_QUOTED_CHARS else text[:MAX_QUOTED_CHARS] + "..."


def _answer(job: Job, question: Question) -> object:
    answers = job.placed.case.answers
    for key in (question.identity, question.text):
        if key in answers:
            if job.placed.is_text and question.schema is not None:
                return answer_in_cell(question.schema, answers[key])
            return answers[key]
    raise EOFError


def _fault(report: RunReport, notes: Notes) -> str:
    """A provider's failure that may have shaped the outcome. One that was got over has not."""
    if notes.fault and (notes.unanswered or report.error or report.warnings):
        return notes.fault
    said = [warning.message for warning in report.warnings]
    if report.error is not None:
        if notes.was_cut_off and report.error.cause == "time_limit":
            return report.error.message
        said.append(report.error.message)
    timeouts = [message for message in said if "no answer within" in message]
    return timeouts[0] if timeouts and notes.was_cut_off else ""


def _problems(job: Job, report: RunReport, notes: Notes, digests: Mapping[str, str]) -> list[str]:
    expect = job.placed.case.expect
    if job.placed.is_text:
        expect = as_the_run_types_them(expect, report)
    spent = report.accounting["usage_total"]
    return [
        *check_values(expect, report, digests),
        *check_calls(
            expect, notes.tools_called, calls=spent["model_calls"], tokens=spent["total_tokens"]
        ),
    ]


def _seconds_of(report: RunReport) -> float:
    if report.ended_at is None:
        return 0.0
    taken = datetime.fromisoformat(report.ended_at) - datetime.fromisoformat(report.started_at)
    return max(taken.total_seconds(), 0.0)

"""Running all the trials of an evaluation."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager

from msgspec import structs

from mobpack.evals.ledger import Ledger, Notes
from mobpack.evals.meter import Meter
from mobpack.evals.planning import Job, Side
from mobpack.evals.reports import EvalReport, Trial
from mobpack.evals.scoring import compare, side_report
from mobpack.evals.trials import TrialRunner, not_run
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.evals import ERRORS_IN_A_ROW
from mobpack_runtime.mob.runtime import Runtime

OnTrial = Callable[[Trial, int, int], None]  # with how many are done, and how many there are


@asynccontextmanager
async def locked_ledger(runtime: Runtime, name: str, *, fresh: bool) -> AsyncIterator[Ledger]:
    """Raises MobError if another process runs the same evaluation."""
    journal = await runtime.journal()
    ledger = Ledger(journal, name)
    release = await journal.store.lock(ledger.prefix)
    if release is None:
        raise MobError("another process is running this evaluation; wait for it", code="eval_busy")
    try:
        if fresh:
            await ledger.clear()
        yield ledger
    finally:
        release()


class Evaluation:
    def __init__(
        self,
        jobs: Sequence[Job],
        runner: TrialRunner,
        *,
        meter: Meter,
        ledger: Ledger,
        on_trial: OnTrial | None,
    ) -> None:
        self._jobs = jobs
        self._runner = runner
        self._meter = meter
        self._ledger = ledger
        self._on_trial = on_trial
        self._trials: dict[str, Trial] = {}  # by their jobs' keys
        self._errors_in_a_row: Counter[int] = Counter()  # by side
        self._started = time.monotonic()
        self._kept = 0

    async def run(self, concurrency: int) -> None:
        """Raises StoreError. Cancelling this leaves the runs under way to a later attempt."""
        waiting = iter(await self._unfinished())
        workers = [asyncio.create_task(self._work(waiting)) for _ in range(concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    async def _unfinished(self) -> list[tuple[Job, Notes | None]]:
        mobs = await self._ledger.mobs()
        unfinished = []
        for job in self._jobs:
            notes = await self._ledger.notes(mobs[job.key]) if job.key in mobs else None
            if notes is None or notes.trial is None or not self._runner.would_agree(notes.trial):
                unfinished.append((job, notes))
            else:  # its case may have moved in the file
                kept = structs.replace(notes.trial, case=job.placed.name, number=job.number)
                self._trials[job.key] = kept
        self._kept = len(self._trials)
        return unfinished

    async def _work(self, waiting: Iterator[tuple[Job, Notes | None]]) -> None:
        for job, earlier in waiting:
            if self._meter.why_stopped():
                return
            trial = self._trials[job.key] = await self._runner.run(job, earlier)
            # A case that fails each time it is tried says nothing about its provider.
            if trial.status == "error" and earlier is None:
                self._errors_in_a_row[job.side] += 1
            elif trial.status != "error":
                self._errors_in_a_row[job.side] = 0
            if self._errors_in_a_row[job.side] >= ERRORS_IN_A_ROW:
                self._meter.halt(f"{ERRORS_IN_A_ROW} cases in a row ended in an error")
            if self._on_trial is not None:
                self._on_trial(trial, len(self._trials), len(self._jobs))

    def report(self, sides: Sequence[Side], judge_model: str | None) -> EvalReport:
        by_side: list[list[Trial]] = [[] for _ in sides]
        for job in sorted(self._jobs, key=lambda job: (job.number, job.repeat)):
            by_side[job.side].append(self._trials.get(job.key) or not_run(job))
        reports = [side_report(side, trials) for side, trials in zip(sides, by_side, strict=True)]
        last = self._jobs[-1]
        return EvalReport(
            cases=last.number + 1,
            repeat=last.repeat + 1,
            sides=reports,
            comparison=compare(*reports) if len(reports) == 2 else None,
            judge=judge_model,
            cost_usd=self._meter.cost_usd,
            tokens=self._meter.tokens,
            seconds=round(time.monotonic() - self._started, 3),
            kept=self._kept,
            stopped=self._meter.why_stopped() if any(side.not_run for side in reports) else None,
        )

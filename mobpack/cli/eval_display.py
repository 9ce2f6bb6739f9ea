"""An evaluation in a terminal."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import click

from mobpack.cli.output import note, print_table, say
from mobpack.evals import wording
from mobpack.evals.reports import EvalReport, SideReport, Trial
from mobpack.evals.running import OnTrial

_TRIALS_SHOWN = 50  # of each side
_LINES_SHOWN = 12  # of each trial
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 30.0


@contextmanager
def progress(quiet: bool) -> Iterator[OnTrial | None]:
    """One line that is drawn again in a terminal, and a new one now and then in a log."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    counts: Counter[str] = Counter()
    shown_at = time.monotonic()
    width = 0

    def show(trial: Trial, done: int, total: int) -> None:
        nonlocal shown_at, width
        counts[trial.status] += 1
        if time.monotonic() - shown_at < (_REDRAW_SECONDS if is_terminal else _LOG_SECONDS):
            return
        shown_at = time.monotonic()
        errors = wording.count(counts["error"], "error")
        line = f"{done:,} of {total:,} done, {counts['failed']:,} failed, {errors}"
        if is_terminal:
            width = len(line)
            click.echo(f"\r{line}", nl=False, err=True)
        else:
            note(line)

    try:
        yield None if quiet else show
    finally:
        if width:
            click.echo(f"\r{' ' * width}\r", nl=False, err=True)


def print_report(report: EvalReport) -> None:
    for side in report.sides:
        _print_failures(side, f" with {side.name}" if report.comparison else "")
    rows = [[side.name, *wording.cells_of(side)] for side in report.sides]
    print_table([column.upper() for column in ("Team", *wording.COLUMNS)], rows)
    say()
    lines = [
        f"Flaky with {side.name}: {wording.some(side.flaky)}" for side in report.sides if side.flaky
    ]
    if comparison := report.comparison:
        lines.append(wording.verdict(report))
        for label, names in (("Better", comparison.better), ("Worse", comparison.worse)):
            if names:
                lines.append(f"{label}: {wording.some(names)}")
    for line in [*lines, *wording.remarks(report)]:
        say(_one_line(line))


def _print_failures(side: SideReport, which: str) -> None:
    """What a model wrote is indented, so that it cannot pass for a line of the report."""
    trials = [trial for trial in side.trials if trial.problems]
    for number, trial in enumerate(trials):
        run = f"  run {trial.run_id}" if trial.run_id else ""
        label = "FAIL " if trial.status == "failed" else "ERROR"
        say(f"{label} {_one_line(trial.case + which)}{run}")
        if number < _TRIALS_SHOWN:
            lines = [line for problem in trial.problems for line in problem.splitlines()]
            for line in lines[:_LINES_SHOWN]:
                say(f"      {line}")
            if len(lines) > _LINES_SHOWN:
                say("      ...")
    if trials:
        say()


def _one_line(text: str) -> str:
    return " ".join(text.split())

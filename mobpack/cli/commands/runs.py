"""`mobpack runs`."""

from collections.abc import Sequence

import click

from mobpack.api import runs as running
from mobpack.cli.output import (
    json_option,
    note,
    print_json,
    print_table,
)
from mobpack_runtime.state.summaries import RunSummary

_HEADER = ("RUN", "STATUS", "STARTED (UTC)", "TEAM", "MOB", "PROMPT")
_TITLE_CHARS = 40


@click.command()
@json_option
def runs_command(as_json: bool) -> None:
    """List stored runs, newest first.

    \b
    Example:
      mobpack runs --json
    """
    runs = running.runs()
    if as_json:
        print_json(runs)
    elif runs:
        _print_runs(runs)
    else:
        note("No runs yet. Start one with: mobpack run PACK --prompt TEXT")
    for run in runs:
        if run.status == "damaged" and run.error:
            note(f"warning: run {run.run_id} cannot be read: {run.error.message}")


def _print_runs(runs: Sequence[RunSummary]) -> None:
    if any(run.started_by for run in runs):
        rows = [(_row(run), run.started_by or "-") for run in runs]
        header = (*_HEADER[:-1], "BY", _HEADER[-1])
        print_table(header, [[*row[:-1], name, row[-1]] for row, name in rows])
    else:
        print_table(_HEADER, [_row(run) for run in runs])


def _row(run: RunSummary) -> list[str]:
    started = run.started_at[:19].replace("T", " ")
    return [run.run_id, run.status, started, run.name, run.mob_id, run.title[:_TITLE_CHARS]]

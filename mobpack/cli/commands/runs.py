"""`mobpack runs`."""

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
        print_table(_HEADER, [_row(run) for run in runs])
    else:
        note("No runs yet. Start one with: mobpack run PACK --prompt TEXT")
    for run in runs:
        if run.status == "damaged" and run.error:
            note(f"warning: run {run.run_id} cannot be read: {run.error.message}")


def _row(run: RunSummary) -> list[str]:
    started = run.started_at[:19].replace("T", " ")
    return [run.run_id, run.status, started, run.name, run.mob_id, run.title[:_TITLE_CHARS]]

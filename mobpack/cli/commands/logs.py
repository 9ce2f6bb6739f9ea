"""`mobpack logs`."""

import click
import msgspec

from mobpack.api import runs as running
from mobpack.cli.events import log_line
from mobpack.cli.output import (
    print_json_text,
    print_text,
)
from mobpack_runtime.state.feed import PublicEvent


@click.command()
@click.argument("run_id")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run stops.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array of events.")
def logs_command(run_id: str, follow: bool, as_json: bool) -> None:
    """Show a run's events, with what each member was asked and answered.

    \b
    Example:
      mobpack logs 3f9a1c07be42 --follow
    """
    printed = 0

    def show(event: PublicEvent) -> None:
        nonlocal printed
        if as_json:  # an event a line, so that a follower can read as it comes
            print_json_text(("," if printed else "[") + msgspec.json.encode(event).decode())
        elif line := log_line(event):
            print_text(line)
        printed += 1

    running.logs(run_id, show, follow=follow)
    if as_json:
        click.echo("]" if printed else "[]")

"""`mobpack cancel`."""

import click

from mobpack.api import runs as running
from mobpack.cli.driving import closing_line
from mobpack.cli.output import (
    json_option,
    print_json,
    say,
)


@click.command()
@click.argument("run_id")
@json_option
def cancel_command(run_id: str, as_json: bool) -> None:
    """End a run for good, even one that another process drives.

    \b
    Example:
      mobpack cancel 3f9a1c07be42
    """
    report = running.cancel(run_id)
    if as_json:
        print_json(report)
    else:
        say(closing_line(report))

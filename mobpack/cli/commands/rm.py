"""`mobpack rm`."""

import click

from mobpack.api.removing import rm
from mobpack.cli.output import json_option
from mobpack.cli.removal_display import show_removed


@click.command()
@click.argument("run_ids", metavar="RUN_ID...", nargs=-1, required=True)
@json_option
def rm_command(run_ids: tuple[str, ...], as_json: bool) -> None:
    """Remove runs that have ended, and leave no trace of their text.

    \b
    Example:
      mobpack rm 3f9a1c07be42
    """
    show_removed(rm(*run_ids), as_json)

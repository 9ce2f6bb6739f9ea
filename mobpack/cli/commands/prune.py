"""`mobpack prune`."""

from datetime import timedelta

import click

from mobpack.api.removing import prune
from mobpack.cli.options import parse_span
from mobpack.cli.output import json_option
from mobpack.cli.removal_display import show_removed
from mobpack_runtime.limits.runs import PRUNE_AFTER_DAYS


@click.command()
@click.option(
    "--older-than",
    type=parse_span,
    default=f"{PRUNE_AFTER_DAYS}d",
    show_default=True,
    metavar="SPAN",
    help="Such as 12h, 30d or 4w. With 0s, all that has ended goes.",
)
@json_option
def prune_command(older_than: timedelta, as_json: bool) -> None:
    """Remove old runs that have ended, and trim the caches.

    Named mobs stay, and so does all that is unfinished.

    \b
    Example:
      mobpack prune --older-than 7d
    """
    show_removed(prune(older_than), as_json)

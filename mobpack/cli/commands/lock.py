"""`mobpack lock`."""

from pathlib import Path

import click

from mobpack.cli.options import LOCAL_PATH
from mobpack.cli.output import json_option, note, print_json, print_table
from mobpack.cli.signals import interrupt_on_signals
from mobpack.packs.pinning import lock


@click.command("lock")
@click.argument("folder", metavar="DIR", type=LOCAL_PATH)
@click.option("--upgrade", is_flag=True, help="Take the newest versions that fit.")
@click.option(
    "--allow",
    type=click.Choice(["python", "python:unconfined"]),
    help="Admit packages that have only source. This runs their build scripts, confined or not.",
)
@json_option
def lock_command(folder: Path, upgrade: bool, allow: str | None, as_json: bool) -> None:
    """Pin the dependencies of a team's Python tools in mobpack.lock.

    `build` does this by itself whenever the dependencies have changed.

    \b
    Example:
      mobpack lock team --upgrade
    """
    interrupt_on_signals()
    packages = lock(
        folder, upgrade=upgrade, run_builds=allow is not None, allow=[allow] if allow else []
    )
    if as_json:
        print_json(packages)
    elif packages:
        rows = [(package.name, package.version, package.marker) for package in packages]
        print_table(("PACKAGE", "VERSION", "WHERE"), rows)
    else:
        note(f"{folder} has no dependencies.")

"""`mobpack init`."""

from pathlib import Path

import click

from mobpack.cli.output import json_option, path_argument, print_json, say
from mobpack.packs.starters import STARTERS, init


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--template",
    type=click.Choice(STARTERS),
    default=STARTERS[0],
    show_default=True,
    help="The starter to copy.",
)
@json_option
def init_command(folder: Path, template: str, as_json: bool) -> None:
    """Start a team from a starter, named after DIR. No file is overwritten.

    \b
    release-triage  two specialists in parallel, then a lead's decision
    review-panel    a writer and a panel, looping until approved
    incident-room   a commander and peers who talk freely
    document-review a file, section by section, into a report and a CSV

    \b
    Example:
      mobpack init team --template review-panel
    """
    files = [str(file) for file in init(folder, template)]
    if as_json:
        print_json({"folder": str(folder), "template": template, "files": files})
        return
    say(f"Wrote the starter {template}:")
    for file in files:
        say(f"  {file}")
    say("Try it without a key:")
    given = "--allow python --file doc=FILE" if template == "document-review" else '--prompt "..."'
    say(f"  mobpack run {path_argument(folder)} --model rehearsal {given}")

"""`init`, `validate` and `schema`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option, note, path_argument, print_json, say
from mobpack.packs.starters import STARTERS, init
from mobpack_signing.errors import InputError

if TYPE_CHECKING:
    from mobpack_signing.trust import TrustPolicy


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

    \b
    Example:
      mobpack init team --template review-panel
    """
    files = [str(file) for file in init(folder, template)]
    if as_json:
        print_json({"folder": str(folder), "template": template, "files": files})
        return
    say(f"Wrote {template}:")
    for file in files:
        say(f"  {file}")
    say("Try it without a key:")
    say(f'  mobpack run {path_argument(folder)} --model rehearsal --prompt "..."')


@click.command("validate")
@click.argument("reference", metavar="DIR|PACK", type=PATH)
@trust_options
@json_option
def validate_command(reference: str, trust: "TrustPolicy", as_json: bool) -> None:
    """Report every problem in a source folder or a pack. Exits 2 if any is an error.

    \b
    Example:
      mobpack validate team
    """
    from mobpack.packs.validation import validate

    result = validate(reference, trust)
    for found in result.diagnostics:
        note(f"{found.severity}: {found}")
    if as_json:
        print_json(result)
    elif result.valid:
        say(f"{result.name} {result.version} is valid.")
    if not result.valid:
        sys.exit(InputError.exit_status)


@click.command("schema")
def schema_command() -> None:
    """Print the JSON Schema of mobpack.toml, for an editor to complete and check it.

    \b
    Example:
      mobpack schema > mobpack.schema.json
    """
    from mobpack.packs.source.editor_schema import toml_schema

    print_json(toml_schema())

"""`mobpack validate`."""

import sys

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option, note, print_json, say
from mobpack.packs.validation import validate
from mobpack_signing.errors import InputError
from mobpack_signing.trust import TrustPolicy


@click.command("validate")
@click.argument("reference", metavar="DIR|PACK", type=PATH)
@trust_options
@json_option
def validate_command(reference: str, trust: TrustPolicy, as_json: bool) -> None:
    """Report every problem in a source folder or a pack. Exits 2 if any is an error.

    \b
    Example:
      mobpack validate team
    """
    result = validate(reference, trust)
    for found in result.diagnostics:
        note(found.in_full())
    if as_json:
        print_json(result)
    elif result.valid:
        say(f"{result.name} {result.version} is valid.")
    if not result.valid:
        sys.exit(InputError.exit_status)

"""`mobpack schema`."""

import click

from mobpack.cli.output import print_json
from mobpack.packs.source.editor_schema import toml_schema


@click.command("schema")
def schema_command() -> None:
    """Print the JSON Schema of mobpack.toml, for an editor to complete and check it.

    \b
    Example:
      mobpack schema > mobpack.schema.json
    """
    print_json(toml_schema())

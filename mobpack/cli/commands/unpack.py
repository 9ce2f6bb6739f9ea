"""`mobpack unpack`."""

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option
from mobpack.cli.pack_display import show_pack
from mobpack.cli.signals import interrupt_on_signals
from mobpack.packs.unpacking import unpack
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.argument("pack", type=PATH)
@click.option(
    "-o", "--output", metavar="DIR", type=PATH, required=True, help="A new or empty folder."
)
@trust_options
@json_option
def unpack_command(pack: str, output: str, trust: TrustPolicy, as_json: bool) -> None:
    """Verify a pack and write its files to a folder.

    \b
    Example:
      mobpack unpack team.mobpack -o team-copy
    """
    interrupt_on_signals()
    show_pack(unpack(pack, output, trust), f"Unpacked to {output}", as_json, path=output)

"""`mobpack pull`."""

import click

from mobpack.cli.options import trust_options
from mobpack.cli.output import json_option
from mobpack.cli.pack_display import show_pack
from mobpack.cli.signals import interrupt_on_signals
from mobpack.packs.registry.transfer import pull
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.argument("reference")
@click.option("-o", "--output", metavar="PACK", help="The file to write. Default: NAME.mobpack.")
@trust_options
@json_option
def pull_command(reference: str, output: str | None, trust: TrustPolicy, as_json: bool) -> None:
    """Download a pack from oci:// or https://, and verify it.

    End the reference with @sha256:DIGEST to refuse anything else.

    \b
    Example:
      mobpack pull oci://registry.example/acme/team:1.0.0 -o team.mobpack
    """
    interrupt_on_signals()
    done = pull(reference, output, trust)
    show_pack(done.pack, f"Pulled {done.location}", as_json, path=done.location)

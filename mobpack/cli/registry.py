"""`mobpack push` and `mobpack pull`."""

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option, say
from mobpack.cli.signals import interrupt_on_signals
from mobpack.cli.signing import show_pack
from mobpack.packs.registry.transfer import pull, push
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.argument("pack", type=PATH)
@click.argument("reference")
@trust_options
@json_option
def push_command(pack: str, reference: str, trust: TrustPolicy, as_json: bool) -> None:
    """Verify a pack and upload it to an OCI registry, with your Docker login.

    \b
    Example:
      mobpack push team.mobpack oci://registry.example/acme/team:1.0.0
    """
    done = push(pack, reference, trust)
    show_pack(done.pack, "Pushed", as_json, reference=done.location)
    if not as_json:
        say(f"pinned  {done.location}")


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

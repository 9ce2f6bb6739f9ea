"""`mobpack push`."""

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option, say
from mobpack.cli.pack_display import show_pack
from mobpack.packs.registry.transfer import push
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

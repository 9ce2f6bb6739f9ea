"""`mobpack verify`."""

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option
from mobpack.cli.pack_display import show_pack
from mobpack.packs.signing import verify
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.argument("pack", type=PATH)
@trust_options
@json_option
def verify_command(pack: str, trust: TrustPolicy, as_json: bool) -> None:
    """Check a pack's signatures and every byte of it.

    \b
    Example:
      mobpack verify team.mobpack --key me.key.pub
    """
    report = verify(pack, trust)
    show_pack(report, "Verified" if report.signers else "Intact, but not trusted", as_json)

"""`mobpack sign`."""

from datetime import datetime

import click

from mobpack.cli.options import PATH, ask_passphrase, signature_options
from mobpack.cli.output import json_option, note, print_json, say
from mobpack.cli.signals import interrupt_on_signals
from mobpack.packs.signing import sign


@click.command()
@click.argument("pack", type=PATH)
@click.option(
    "--key", metavar="KEY", type=PATH, required=True, help="The private key: a file, or env:NAME."
)
@signature_options
@json_option
def sign_command(
    pack: str, key: str, signer: str | None, expires: datetime | None, as_json: bool
) -> None:
    """Check a pack, then add a signature to it.

    \b
    Example:
      mobpack sign team.mobpack --key me.key --expires 90d
    """
    interrupt_on_signals()
    report = sign(pack, key, signer=signer, expires=expires, passphrase=ask_passphrase)
    for warning in report.warnings:
        note(f"warning: {warning}")
    if as_json:
        print_json(report)
        return
    say(f"Signed {report.path}: {report.name} {report.version}")
    say(f"digest  {report.digest}")
    until = f", until {report.expires}" if report.expires else ""
    say(f"signer  {report.signer} ({report.fingerprint}){until}")

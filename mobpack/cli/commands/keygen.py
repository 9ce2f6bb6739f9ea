"""`mobpack keygen`."""

import os

import click

from mobpack.cli.options import PATH, ask_passphrase
from mobpack.cli.output import json_option, print_json, say
from mobpack.packs import keys


@click.command()
@click.option(
    "-o", "--output", metavar="KEY", type=PATH, required=True, help="Writes KEY and KEY.pub."
)
@click.option(
    "--passphrase",
    "encrypt",
    is_flag=True,
    help=f"Encrypt the key. Asks for a passphrase unless {keys.PASSPHRASE_VARIABLE} is set.",
)
@click.option("--from", "from_key", metavar="OLD", help="Convert a key, such as Meerkat's hex.")
@json_option
def keygen_command(output: str, encrypt: bool, from_key: str | None, as_json: bool) -> None:
    """Make an Ed25519 signing key. An existing file is never overwritten.

    \b
    Example:
      mobpack keygen -o me.key
    """
    passphrase = None
    if encrypt:
        passphrase = os.environ.get(keys.PASSPHRASE_VARIABLE) or click.prompt(
            "Passphrase", hide_input=True, confirmation_prompt=True, err=True
        )
    key = keys.keygen(
        output, passphrase=passphrase, from_key=from_key, from_passphrase=ask_passphrase
    )
    if as_json:
        print_json(key)
        return
    say(f"Wrote {key.private_file} (keep it secret) and {key.public_file} (share it)")
    say(f"fingerprint  {key.fingerprint}")

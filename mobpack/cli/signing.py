"""`mobpack keygen`, `sign`, `verify` and `trust`."""

import os
from datetime import datetime
from typing import TYPE_CHECKING

import click
import msgspec

from mobpack.cli.options import PATH, ask_passphrase, parse_time, signature_options, trust_options
from mobpack.cli.output import json_option, note, print_json, print_table, say
from mobpack.cli.signals import interrupt_on_signals
from mobpack.packs import keys
from mobpack.packs import trust as store
from mobpack_signing.trust import TrustPolicy

if TYPE_CHECKING:
    from mobpack.packs.signing import PackReport


def show_pack(report: "PackReport", outcome: str, as_json: bool, **more: str) -> None:
    """`more` is added to the JSON."""
    for warning in report.warnings:
        note(f"warning: {warning}")
    if as_json:
        print_json(msgspec.structs.asdict(report) | more)
        return
    say(f"{outcome}: {report.name} {report.version}, {report.files:,} files")
    say(f"digest  {report.digest}")
    for signer in report.signers:
        until = f", until {signer.expires}" if signer.expires else ""
        say(f"signer  {signer.name} ({signer.fingerprint}){until}")
    if not report.signers:
        say("signer  none that you trust")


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
    from mobpack.packs.signing import sign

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
    from mobpack.packs.signing import verify

    report = verify(pack, trust)
    show_pack(report, "Verified" if report.signers else "Intact, but not trusted", as_json)


@click.group()
def trust_command() -> None:
    """Add, revoke or list the keys whose packs you accept.

    \b
    Example:
      mobpack trust add ana.key.pub --name ana
    """


def _show_keys(verb: str, changed: list[store.ListedKey], as_json: bool) -> None:
    if as_json:
        print_json(changed)
        return
    for key in changed:
        scope = f" for {', '.join(key.packs)}" if key.packs and verb == "Trusted" else ""
        say(f"{verb} {key.name} ({key.fingerprint}){scope}")


@trust_command.command("add")
@click.argument("key", metavar="KEY.pub", type=PATH)
@click.option("--name", metavar="ID", help="What to call this signer. Default: the file's name.")
@click.option(
    "--pack",
    "packs",
    multiple=True,
    metavar="NAME",
    help="Trust it only for packs of this name; * matches anything. Repeatable.",
)
@click.option(
    "--signed-after",
    type=parse_time,
    metavar="TIME",
    help="Refuse what it signed before this time, so that an old release cannot come back.",
)
@json_option
def add_command(
    key: str,
    name: str | None,
    packs: tuple[str, ...],
    signed_after: datetime | None,
    as_json: bool,
) -> None:
    """Trust a public key, or all those in Meerkat's trusted-signers.toml.

    \b
    Example:
      mobpack trust add ana.key.pub --name ana --pack 'triage-*'
    """
    added = store.add_key(key, name=name, packs=packs, signed_after=signed_after)
    _show_keys("Trusted", added, as_json)


@trust_command.command("revoke")
@click.argument("key", metavar="KEY.pub|NAME|FINGERPRINT", type=PATH)
@json_option
def revoke_command(key: str, as_json: bool) -> None:
    """Refuse a key's signatures for good, even with --key or a permissive policy.

    \b
    Example:
      mobpack trust revoke ana.key.pub
    """
    _show_keys("Revoked", store.revoke_key(key), as_json)


@trust_command.command("remove")
@click.argument("key", metavar="KEY.pub|NAME|FINGERPRINT", type=PATH)
@json_option
def remove_command(key: str, as_json: bool) -> None:
    """Stop trusting a key, without revoking it.

    \b
    Example:
      mobpack trust remove ana
    """
    _show_keys("Removed", store.remove_key(key), as_json)


@trust_command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List trusted and revoked keys.

    \b
    Example:
      mobpack trust list --json
    """
    listed = store.list_keys()
    if as_json:
        print_json(listed)
    elif listed:
        rows = [
            (k.name, k.fingerprint, k.status, ", ".join(k.packs) or "any", k.signed_after or "")
            for k in listed
        ]
        print_table(("NAME", "FINGERPRINT", "STATUS", "PACKS", "SIGNED AFTER"), rows)
    else:
        note("No keys yet. Add one with `mobpack trust add KEY.pub`.")

"""`mobpack trust`."""

from datetime import datetime

import click

from mobpack.cli.options import PATH, parse_time
from mobpack.cli.output import json_option, note, print_json, print_table, say
from mobpack.packs import trust as store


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

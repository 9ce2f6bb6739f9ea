"""`mobpack allow`."""

from contextlib import closing

import click

from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import json_option, note, print_json, print_table, say
from mobpack.packs.opening import open_pack_now
from mobpack.platform.pack_reading import complete
from mobpack.tools import grants
from mobpack_runtime.team import load_team
from mobpack_signing.trust import TrustPolicy


@click.group()
def allow_command() -> None:
    """Grant powers to a signed pack once, instead of with --allow at each run.

    A grant names a key and a pack. An update signed by that key keeps it.

    \b
    Example:
      mobpack allow add team.mobpack shell mcp:docs
    """


@allow_command.command("add")
@click.argument("pack", type=PATH)
@click.argument("powers", nargs=-1, metavar="POWER...")
@click.option("--signer", metavar="NAME|FINGERPRINT", help="The key to name, if several signed.")
@trust_options
@json_option
def add_command(
    pack: str, powers: tuple[str, ...], signer: str | None, trust: TrustPolicy, as_json: bool
) -> None:
    """Grant powers that `inspect` lists, shell:unattended, or host-mcp:NAME.

    \b
    Example:
      mobpack allow add team.mobpack shell
    """
    with closing(open_pack_now(pack, trust)) as verified:
        grant = grants.add_grant(complete(load_team(verified)), powers, signer)
    if as_json:
        print_json(grant)
    else:
        say(_describe(grant))


@allow_command.command("remove")
@click.argument("name")
@click.argument("powers", nargs=-1, metavar="[POWER]...")
@json_option
def remove_command(name: str, powers: tuple[str, ...], as_json: bool) -> None:
    """Withdraw some powers, or all, from the pack of this name.

    \b
    Example:
      mobpack allow remove release-triage shell
    """
    left = grants.remove_grant(name, powers)
    if as_json:
        print_json(left)
    else:
        say("\n".join(map(_describe, left)))


@allow_command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the stored grants.

    \b
    Example:
      mobpack allow list --json
    """
    listed = grants.list_grants()
    if as_json:
        print_json(listed)
    elif listed:
        rows = [(g.pack, g.signer, g.fingerprint, ", ".join(g.powers)) for g in listed]
        print_table(("PACK", "SIGNER", "FINGERPRINT", "POWERS"), rows)
    else:
        note("No grants yet. Add one with `mobpack allow add PACK POWER`.")


def _describe(grant: grants.Grant) -> str:
    powers = ", ".join(grant.powers) or "nothing"
    return f"{grant.pack}, signed by {grant.signer} ({grant.fingerprint}), is granted {powers}"

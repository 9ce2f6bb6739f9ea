"""The commands that give, limit and take away grants."""

import functools
from datetime import UTC, datetime
from typing import Any, get_args

import click
import msgspec

from mobpack.cli.commands.mob.operations import Outcome, command_for
from mobpack.cli.options import parse_expiry
from mobpack.cli.output import note
from mobpack.cli.run_options import split_pairs
from mobpack.prices.wording import dollars
from mobpack.server.client import Call, server_of
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.grants import GrantLimits
from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.limits.server import DEFAULT_PORT
from mobpack_runtime.rpc.table import Scope
from mobpack_runtime.state.feed import timestamp

_LIMIT_NAMES = ", ".join(GrantLimits.__struct_fields__)


def _limit_values(pairs: tuple[str, ...]) -> dict[str, LimitValue]:
    texts = {name.replace("-", "_"): text for name, text in split_pairs("--limit", pairs).items()}
    try:
        limits = msgspec.convert(texts, GrantLimits, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"--limit: {error}. Give a number, or null for no limit, for one of: {_LIMIT_NAMES}"
        ) from None
    return {name: getattr(limits, name) for name in texts}


_scope_option = functools.partial(
    click.option, "--scope", "scopes", multiple=True, type=click.Choice(get_args(Scope))
)
_limit_option = functools.partial(
    click.option,
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    callback=lambda _, __, pairs: _limit_values(pairs),
    help=f"For all its runs together: {_LIMIT_NAMES}. Repeatable; null lifts one.",
)


def _worded(limits: dict[str, Any]) -> str:
    return " ".join(f"{name}={most}" for name, most in limits.items() if most is not None)


@command_for
async def grants(call: Call) -> Outcome:
    """List who has been granted what.

    Example: mobpack mob grants release-triage
    """
    found = await call("grant/list")
    rows: list[tuple[object, ...]] = [("PRINCIPAL", "EXPIRES", "SCOPES", "LIMITS")]
    for given in found["grants"]:
        expiry = "never" if given["expires_at_ms"] is None else timestamp(given["expires_at_ms"])
        limits = _worded(given.get("limits", {}))  # which a server of version 0.1.0 lacks
        rows.append((given["principal"], expiry, " ".join(given["scopes"]), limits))
    return found, rows


@command_for
@click.argument("principal")
@_scope_option(required=True, help="Repeatable. A guest reaches only its own runs.")
@click.option("--expires", type=parse_expiry, metavar="WHEN", help="90d, 12h or 2030-01-31.")
@_limit_option()
async def grant(
    call: Call,
    principal: str,
    scopes: tuple[str, ...],
    expires: datetime | None,
    limits: dict[str, LimitValue],
) -> Outcome:
    """Give a principal scopes, and print its token. Its earlier token stops working.

    Example: mobpack mob grant release-triage ana --scope guest --limit max_tokens=500000
    """
    if expires and expires <= datetime.now(UTC):
        raise InputError(f"--expires {expires} has passed. Give a later time.")
    expiry = int(expires.timestamp() * 1000) if expires else None
    given = {"limits": limits} if limits else {}
    added = await call(
        "grant/add", principal=principal, scopes=scopes, expires_at_ms=expiry, **given
    )
    if worded := _worded(added["grant"].get("limits", {})):
        note(f"Limits: {worded}")
    if "guest" in scopes:
        added["link"] = f"{await _address()}/#token={added['token']}"
        note(f"Link: {added['link']}")
    note("Keep this token; it is not shown again.")
    return added, added["token"]


async def _address() -> str:
    """Where the mob is served, or else where it would be by default."""
    params = click.get_current_context().params
    server = await server_of(params["mob"], params["url"])
    return server.url if server else f"http://127.0.0.1:{DEFAULT_PORT}"


@command_for
@click.argument("principal")
@_limit_option(required=True)
async def limit(call: Call, principal: str, limits: dict[str, LimitValue]) -> Outcome:
    """Change a grant's limits. Its token stays, and so does what it has spent.

    Example: mobpack mob limit release-triage ana --limit max_cost_usd=20
    """
    changed = await call("grant/limit", principal=principal, limits=limits)
    return changed, f"Limits: {_worded(changed['grant']['limits']) or 'none'}"


@command_for
@click.argument("principal")
@_scope_option(help="Take only this one away. Repeatable.")
async def revoke(call: Call, principal: str, scopes: tuple[str, ...]) -> Outcome:
    """Take a principal's scopes away, at once.

    Example: mobpack mob revoke release-triage dashboard
    """
    done = await call("grant/revoke", principal=principal, scopes=scopes or None)
    return done, "Revoked." if done["removed"] else f"{principal} had nothing of that."


@command_for
async def usage(call: Call) -> Outcome:
    """Show what each holder of a grant has run, spent and stored.

    Example: mobpack mob usage release-triage
    """
    found = await call("grant/usage")
    rows: list[tuple[object, ...]] = [("PRINCIPAL", "RUNS", "AT ONCE", "TOKENS", "COST", "BYTES")]
    for holder in found["holders"]:
        used = holder["used"]
        limits = holder["limits"]
        cost = dollars(used["cost_usd"])
        if limits["max_cost_usd"] is not None:
            cost += f" of {dollars(limits['max_cost_usd'])}"
        at_once = _part(used["runs_at_once"], limits["max_runs_at_once"])
        tokens = _part(used["tokens"], limits["max_tokens"])
        stored = _part(used["stored_bytes"], limits["max_stored_bytes"])
        rows.append((holder["principal"], used["runs"], at_once, tokens, cost, stored))
    return found, rows


def _part(used: int, most: int | None) -> str:
    return f"{used:,}" if most is None else f"{used:,} of {most:,}"

"""serve."""

import asyncio
import os
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import timedelta

import click

from mobpack.api.mobs import Host, open_runtime, open_team
from mobpack.api.models import fetch_weights, id_to_store
from mobpack.cli.options import PATH, parse_span, trust_options
from mobpack.cli.output import note
from mobpack.cli.remedies import explain
from mobpack.cli.run_options import allow_option, limit_option
from mobpack.platform.extras import require_extra
from mobpack.server.service import Service
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.limits import server as defaults
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.mob.runtime import default_mob_name
from mobpack_runtime.team import Team
from mobpack_signing.trust import TrustPolicy

# A name or an IPv4 address, or else an IPv6 one.
_HOST_NAME = re.compile(r"[\w.-]+|\[[\da-f:.]+\]|[\da-f]*:[\da-f]*:[\da-f:.]*", re.IGNORECASE)


@click.command()
@click.argument("pack", type=PATH)
@click.option("--mcp", "as_mcp", is_flag=True, help="Speak MCP on standard input and output.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=defaults.DEFAULT_PORT,
    show_default=True,
    help="0 is any.",
)
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="A name that clients call it by."
)
@click.option(
    "--rate",
    type=click.IntRange(min=1),
    default=defaults.REQUESTS_PER_SECOND,
    metavar="N",
    show_default=True,
    help="Requests a second for each token.",
)
@click.option(
    "--drain",
    type=click.FloatRange(min=0),
    default=defaults.DRAIN_SECONDS,
    metavar="SECONDS",
    show_default=True,
    help="How long work may go on after SIGTERM.",
)
@click.option(
    "--keep-runs",
    type=parse_span,
    metavar="SPAN",
    help="Remove the pack's runs so long after their end, such as 30d. Default: never.",
)
@click.option("--new-token", is_flag=True, help="Replace the kept token, which ends its links.")
@click.option("--mob", metavar="NAME", help="The mob to keep open. Default: the team's name.")
@click.option(
    "--rename-role", "renames", multiple=True, metavar="OLD=NEW", help="Move stored members."
)
@click.option("--model", "-m", help="provider/model for all members, 'local' or 'rehearsal'.")
@allow_option
@limit_option
@trust_options
def serve_command(
    pack: str,
    as_mcp: bool,
    host: str,
    port: int,
    names: tuple[str, ...],
    rate: int,
    drain: float,
    keep_runs: timedelta | None,
    new_token: bool,
    mob: str | None,
    renames: tuple[str, ...],
    model: str | None,
    allow: tuple[str, ...],
    limits: Limits,
    trust: TrustPolicy,
) -> None:
    """Serve a pack over HTTP, with a console, or as an MCP server.

    Clients need a token: the one in MOBPACK_TOKEN, or else the one that is printed, which is
    kept from one start to the next.

    \b
    Example:
      mobpack serve team.mobpack --model openai/gpt-5.5
    """
    token = os.environ.pop("MOBPACK_TOKEN", "").strip() or None  # so that no tool inherits it
    if token and not (len(token) >= defaults.MIN_TOKEN_CHARS and token.isascii()):
        raise InputError(f"MOBPACK_TOKEN needs {defaults.MIN_TOKEN_CHARS} or more ASCII characters")
    if new_token and (token or as_mcp):
        raise InputError("--new-token has no use with MOBPACK_TOKEN or --mcp; leave one out")
    if keep_runs is not None and as_mcp:
        raise InputError("--keep-runs has no use with --mcp; use `mobpack prune`")
    for name in names:
        if not _HOST_NAME.fullmatch(name):
            raise InputError(
                f"--allow-host takes a name like mobs.example.com, with no scheme, port or "
                f"wildcard, not {name!a}"
            )
    if as_mcp:
        require_extra("mcp", "MCP servers", "mcp")
    else:
        require_extra("serve", "HTTP servers", "starlette", "uvicorn", "httptools")
    model = id_to_store(model)
    settings = Host(
        options=MobOptions(
            limits=limits, model=model, renamed_roles=_renamed_roles(renames), keep_lost_roles=True
        ),
        allow=allow,
        trust=trust,
        local_models=[model] if model else [],  # a caller chooses no path and no download
    )
    if as_mcp:
        from mobpack.server.mcp_tools import serve_mcp

        return asyncio.run(_serve(pack, settings, mob, serve_mcp))
    from mobpack.server.listening import Listening, listen, serve_http

    options = Listening(host, port, names, token, rate, drain, new_token, keep_runs)
    with listen(options) as listener:
        return asyncio.run(_serve(pack, settings, mob, lambda s: serve_http(s, listener, options)))


def _renamed_roles(renames: tuple[str, ...]) -> dict[str, str]:
    roles = {}
    for rename in renames:
        old, _, new = rename.partition("=")
        if not (old and new):
            raise InputError(f"--rename-role takes OLD=NEW, not {rename!a}")
        roles[old] = new
    return roles


def _check_renames(team: Team, renamed_roles: Mapping[str, str]) -> None:
    profiles = team.definition.profiles
    for old, new in renamed_roles.items():
        if old in profiles:
            raise InputError(f"--rename-role: the team still has {old!a}; name a role that is gone")
        if new not in profiles:
            raise InputError(f"--rename-role: the team has no {new!a}, only {', '.join(profiles)}")


async def _serve(
    pack: str, settings: Host, mob: str | None, serve: Callable[[Service], Awaitable[None]]
) -> None:
    async with open_team(pack, settings.trust) as team, open_runtime(settings) as runtime:
        runtime.check_team(team)
        _check_renames(team, settings.options.renamed_roles)
        for warning in team.pack.warnings if team.pack else ():
            note(f"warning: {warning}")
        try:
            runtime.setup.check_models(team, team.definition.profiles, settings.options.model)
            await fetch_weights(team, settings.options.model)
        except (
            InputError,
            ModelError,
        ) as error:
            # A run may name another model, or have its members on hosts.
            note(f"warning: {explain(error)}")
        service = Service(runtime, team, mob or default_mob_name(team), _log, explain)
        if await service.has_clash():
            raise InputError(
                f"mob {service.mob_id} belongs to another pack; choose another name with --mob",
                code="team_mismatch",
            )
        await serve(service)
    try:
        sys.stderr.flush()
    except OSError:  # Python would try again as it ends, and then exit with 120
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _log(text: str) -> None:
    """A log whose reader has gone, or whose disk is full, must not stop the server."""
    with suppress(OSError):
        note(text)

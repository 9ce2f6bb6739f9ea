"""What the commands that act on one mob share."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import click

from mobpack.api.mobs import Host
from mobpack.cli.options import trust_options, url_option
from mobpack.cli.output import json_option, print_json, print_table, print_text
from mobpack.cli.run_options import allow_option
from mobpack.server.client import line_to
from mobpack_runtime.engine.setup import MobOptions
from mobpack_signing.trust import TrustPolicy

# What --json prints, and else a line or a table.
Outcome = tuple[object, str | list[tuple[object, ...]]]


def command_for(action: Callable[..., Awaitable[Outcome]]) -> click.Command:
    """Make a command that takes the mob first, and gives `action` a line to it."""

    @functools.wraps(action)
    def run(
        mob: str,
        url: str | None,
        allow: tuple[str, ...],
        trust: TrustPolicy,
        as_json: bool,
        **given: Any,
    ) -> None:
        host = Host(allow=allow, trust=trust, options=MobOptions(model=given.pop("model", None)))

        async def act() -> Outcome:
            async with line_to(mob, url, host, working=given.get("wait", False)) as call:
                return await action(call, **given)

        document, shown = asyncio.run(act())
        if as_json:
            print_json(document)
        elif isinstance(shown, str):
            print_text(shown)
        else:
            print_table([*map(str, shown[0])], shown[1:])

    decorated = click.argument("mob")(url_option(allow_option(trust_options(json_option(run)))))
    return click.command(action.__name__.replace("_", "-"))(decorated)

"""`mobpack hosts`."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from mobpack.api.mobs import Host, open_runtime
from mobpack.cli.options import LOCAL_PATH
from mobpack.cli.output import json_option, note, print_json, print_table, say
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.hosts import MAX_DESCRIPTOR_BYTES
from mobpack_runtime.mob import placement
from mobpack_runtime.mob.runtime import Runtime

T = TypeVar("T")


def _with_runtime(action: Callable[[Runtime], Awaitable[T]]) -> T:
    async def act() -> T:
        async with open_runtime(Host()) as runtime:
            return await action(runtime)

    return asyncio.run(act())


@click.group()
def hosts_command() -> None:
    """Bind, list or revoke the machines that members can be placed on.

    \b
    Example:
      mobpack hosts bind host.json
      mobpack run team.mobpack --hosts --prompt "Checkout errors doubled"
    """


@hosts_command.command()
@click.argument("descriptor", type=LOCAL_PATH)
@json_option
def bind(descriptor: Path, as_json: bool) -> None:
    """Bind the host that wrote DESCRIPTOR, and print its id.

    \b
    Example:
      mobpack hosts bind host.json
    """
    with descriptor.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_DESCRIPTOR_BYTES)
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        remedy = "give the file that `mobpack host --descriptor-out` wrote"
        raise InputError(f"{descriptor}: {error}; {remedy}") from None
    bound = _with_runtime(lambda runtime: placement.directory(runtime).bind(fields))
    if as_json:
        print_json(bound)
    else:
        say(bound["host_id"])


@hosts_command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the bound hosts, and whether each answers.

    \b
    Example:
      mobpack hosts list
    """
    hosts = _with_runtime(lambda runtime: placement.directory(runtime).bound())
    if as_json:
        print_json(hosts)
    elif hosts:
        rows = [(h["host_id"], h["control_reachability"], h["endpoint"]) for h in hosts]
        print_table(("HOST", "STATE", "BROKER"), rows)
    else:
        note("No host is bound. Start one with `mobpack host`, then: mobpack hosts bind FILE")


@hosts_command.command()
@click.argument("host_id")
def revoke(host_id: str) -> None:
    """Stop listening to a host for good. Its members take no more work.

    \b
    Example:
      mobpack hosts revoke 3f9a1c07be42
    """
    _with_runtime(lambda runtime: placement.revoke_host(runtime, host_id))
    note(f"Host {host_id} is revoked.")

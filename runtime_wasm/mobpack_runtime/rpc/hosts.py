"""Methods for member hosts. Binding and revoking are for operators only."""

from typing import Any

from mobpack_runtime.mob import placement
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import OPERATORS, Params, method


class Bind(Params, frozen=True):
    descriptor: dict[str, Any]


class OfHost(Params, frozen=True):
    host_id: str


class OfMob(Params, frozen=True):
    mob_id: str


@method("host/bind", Bind, "admin_host", OPERATORS)
async def bind(c: Connection, p: Bind) -> object:
    """Bind the host that wrote this descriptor. Its id is then a member's `placement`."""
    return await placement.directory(c.runtime).bind(p.descriptor)


@method("host/revoke", OfHost, "admin_host", OPERATORS)
async def revoke(c: Connection, p: OfHost) -> object:
    """Stop listening to a host, and retire its members."""
    released = await placement.revoke_host(c.runtime, p.host_id)
    return {"host_id": p.host_id, "released_members": released}


@method("host/list", Params, "list")
async def hosts(c: Connection, _: Params) -> object:
    """The bound hosts, and whether each answers."""
    return {"hosts": await placement.list_hosts(c.runtime)}


@method("host/route_installs", OfMob, "list")
async def route_installs(c: Connection, p: OfMob) -> object:
    """The edges that cannot carry a message now."""
    return await placement.route_installs(c.runtime, await c.runtime.look_at(p.mob_id))

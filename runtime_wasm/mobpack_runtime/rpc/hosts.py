"""Methods for member hosts. Binding and revoking are for operators only."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from mobpack_runtime.mob import placement
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import OfMob
from mobpack_runtime.rpc.table import OPERATORS, Params, Result, method


class Bind(Params, frozen=True):
    descriptor: dict[str, Any]


class OfHost(Params, frozen=True):
    host_id: str


class HostBound(Result):
    host_id: str
    authority_epoch: int
    capabilities: dict[str, Any]


class HostRevoked(Result):
    host_id: str
    released_members: list[str]


class HostInfo(Struct):
    host_id: str
    bind_phase: str
    authority_epoch: int
    endpoint: str
    capabilities: dict[str, Any]
    control_reachability: Literal["reachable", "unreachable"]
    materialized_member_count: int


class HostList(Result):
    hosts: list[HostInfo]


class OutstandingEdge(Struct):
    edge_a: str
    edge_b: str
    host: str


class RouteInstalls(Result):
    complete: bool
    outstanding: list[OutstandingEdge]


@method("host/bind", "admin_host", OPERATORS)
async def bind(c: Connection, p: Bind) -> HostBound:
    """Bind the host that wrote this descriptor. Its id is then a member's `placement`."""
    return msgspec.convert(await placement.directory(c.runtime).bind(p.descriptor), HostBound)


@method("host/revoke", "admin_host", OPERATORS)
async def revoke(c: Connection, p: OfHost) -> HostRevoked:
    """Stop listening to a host, and retire its members."""
    released = await placement.revoke_host(c.runtime, p.host_id)
    return HostRevoked(host_id=p.host_id, released_members=released)


@method("host/list", "list", rest="GET /v1/hosts", mcp=True)
async def hosts(c: Connection, _: Params) -> HostList:
    """The bound hosts, and whether each answers."""
    return HostList(msgspec.convert(await placement.list_hosts(c.runtime), list[HostInfo]))


@method("host/route_installs", "list", rest="GET /v1/mobs/{mob_id}/routes", mcp=True)
async def route_installs(c: Connection, p: OfMob) -> RouteInstalls:
    """The edges that cannot carry a message now."""
    mob = await c.runtime.look_at(p.mob_id)
    return msgspec.convert(await placement.route_installs(c.runtime, mob), RouteInstalls)

"""The hosts on which members are placed."""

from mobpack.compat.dialect import (
    Given,
    Handler,
    handles,
)
from mobpack.compat.meerkat.gateway import Gateway

METHODS: dict[str, Handler] = {}


@handles(METHODS, "mob/bind_host")
async def bind_host(gateway: Gateway, given: Given) -> object:
    return await gateway.call("host/bind", descriptor=given["descriptor"])


@handles(METHODS, "mob/revoke_host")
async def revoke_host(gateway: Gateway, given: Given) -> object:
    return await gateway.call("host/revoke", host_id=given["host_id"])


@handles(METHODS, "mob/hosts")
async def hosts(gateway: Gateway, _: Given) -> object:
    return await gateway.call("host/list")


@handles(METHODS, "mob/route_installs")
async def route_installs(gateway: Gateway, given: Given) -> object:
    return await gateway.call("host/route_installs", mob_id=given["mob_id"])

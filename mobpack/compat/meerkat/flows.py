"""Runs of a mob's flows."""

from mobpack.compat.dialect import (
    Given,
    Handler,
    handles,
)
from mobpack.compat.meerkat.gateway import Gateway
from mobpack_runtime.errors import InputError

METHODS: dict[str, Handler] = {}


@handles(METHODS, "mob/flows")
async def flows(gateway: Gateway, given: Given) -> object:
    team = await gateway.call("mob/info", mob_id=given["mob_id"])
    return {"mob_id": given["mob_id"], "flows": list(team["flows"])}


@handles(METHODS, "mob/flow_run", "mob/run")
async def run(gateway: Gateway, given: Given) -> object:
    return await gateway.call(
        "mob/run",
        mob_id=given["mob_id"],
        flow=given.get("flow_id"),
        prompt=given.get("prompt"),
        params=given.get("params"),
    )


@handles(METHODS, "mob/flow_status", "mob/run_result")
async def flow_status(gateway: Gateway, given: Given) -> object:
    return {"run": await gateway.run_in(given["mob_id"], given["run_id"])}


@handles(METHODS, "mob/flow_cancel")
async def flow_cancel(gateway: Gateway, given: Given) -> object:
    if await gateway.run_in(given["mob_id"], given["run_id"]) is None:
        raise InputError("this mob has no such run", code="run_not_found")
    return {
        "canceled": (await gateway.call("run/cancel", run_id=given["run_id"]))["status"]
        == "canceled"
    }

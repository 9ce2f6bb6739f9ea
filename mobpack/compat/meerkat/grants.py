"""What other callers may do with a mob."""

from mobpack.compat.dialect import (
    Given,
    Handler,
    handles,
)
from mobpack.compat.meerkat.gateway import Gateway

METHODS: dict[str, Handler] = {}


@handles(METHODS, "mob/grant_scopes")
async def grant_scopes(gateway: Gateway, given: Given) -> object:
    added = await gateway.call(
        "grant/add",
        mob_id=given["mob_id"],
        principal=given["principal"],
        scopes=given["scopes"],
        expires_at_ms=given.get("expires_at_ms"),
    )
    return {"record": _record(added["grant"])}


@handles(METHODS, "mob/revoke_scopes")
async def revoke_scopes(gateway: Gateway, given: Given) -> object:
    principal = given["principal"]
    scopes = given.get("scopes")
    return await gateway.call(
        "grant/revoke", mob_id=given["mob_id"], principal=principal, scopes=scopes
    )


@handles(METHODS, "mob/grants")
async def grants(gateway: Gateway, given: Given) -> object:
    listed = await gateway.call("grant/list", mob_id=given["mob_id"])
    return {"grants": [_record(grant) for grant in listed["grants"]]}


def _record(grant: dict[str, object]) -> dict[str, object]:
    """Meerkat's has no limits."""
    return {name: value for name, value in grant.items() if name != "limits"}

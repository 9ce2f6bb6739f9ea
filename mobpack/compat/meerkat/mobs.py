"""Where mobs are kept, and their lifecycle."""

import re
from argparse import Namespace
from pathlib import Path

from mobpack.api.mobs import Storage
from mobpack.compat.dialect import (
    Given,
    Handler,
    Json,
    handles,
)
from mobpack.compat.meerkat.gateway import Gateway
from mobpack.platform.home import user_folder
from mobpack_runtime.errors import InputError
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.store.memory import MemoryStore

_NAME = re.compile(r"\w[\w.-]{0,63}")
METHODS: dict[str, Handler] = {}


def realm_storage(arguments: Namespace) -> Storage:
    """Mobs are kept only if the client names a realm or a folder. Raises InputError."""
    realm = arguments.realm
    root = arguments.state_root
    if arguments.isolated or arguments.realm_backend == "memory" or not (realm or root):
        return MemoryStore()
    if realm and not _NAME.fullmatch(realm):
        raise InputError("a realm's name has up to 64 letters, digits, '.', '_' and '-'")
    return Path(root or user_folder("data") / "realms") / f"{realm or 'default'}.sqlite3"


@handles(METHODS, "mob/create")
async def create(gateway: Gateway, given: Given) -> object:
    definition = given.typed("definition", Json)
    name = str(definition.get("id", ""))
    made = await gateway.call(
        "mob/define", definition=definition, name=name if _NAME.fullmatch(name) else None
    )
    return {"mob_id": made["mob_id"], "claim_token": new_id()}


@handles(METHODS, "mob/list")
async def list_mobs(gateway: Gateway, _: Given) -> object:
    return await gateway.call("mob/list")


@handles(METHODS, "mob/status")
async def status(gateway: Gateway, given: Given) -> object:
    return await gateway.call("mob/status", mob_id=given["mob_id"])


@handles(METHODS, "mob/lifecycle")
async def lifecycle(gateway: Gateway, given: Given) -> object:
    await gateway.call("mob/lifecycle", mob_id=given["mob_id"], action=given["action"])
    return {"mob_id": given["mob_id"], "action": given["action"], "ok": True}


@handles(METHODS, "mob/events")
async def events(gateway: Gateway, given: Given) -> object:
    return await gateway.call(
        "mob/events",
        mob_id=given["mob_id"],
        after=given.get("after_cursor"),
        limit=given.get("limit"),
    )

"""How commands on the same machine find a server: it leaves its address in the run store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.runs import POLL_SECONDS
from mobpack_runtime.ports import Store
from mobpack_runtime.store.journal import decode, encode

_PREFIX = "server/"


class Address(Struct, frozen=True):
    mob_id: str
    team: str
    url: str
    token: str  # good for this one process


_ADDRESS = msgspec.json.Decoder(Address)


@asynccontextmanager
async def announced(store: Store, address: Address) -> AsyncIterator[None]:
    """The caller has the mob open, so another holder of this lock is only looking."""
    key = _PREFIX + address.mob_id
    await store.commit([], {key: encode(address)})
    while (release := await store.lock(key)) is None:
        await asyncio.sleep(POLL_SECONDS / 10)
    try:
        yield
        with suppress(StoreError):  # without its lock, the address counts for nothing anyway
            await store.commit([], {key: None})
    finally:
        release()


async def live_servers(store: Store) -> list[Address]:
    """An address counts only while its lock is held: a dead server's port may be anybody's now."""
    stored = await store.scan(_PREFIX)
    return [decode(_ADDRESS, value, key) for key, value in stored if await store.is_locked(key)]

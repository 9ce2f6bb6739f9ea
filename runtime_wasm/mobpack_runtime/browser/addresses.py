"""Where each mob's model calls go. A mob keeps its addresses, and a key stays with its address."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct, structs

from mobpack_runtime.errors import InputError, StoreError
from mobpack_runtime.model_router import Endpoint
from mobpack_runtime.ports import Store
from mobpack_runtime.providers.catalog import PROVIDERS
from mobpack_runtime.state.ids import mob_prefix, root_id
from mobpack_runtime.store.journal import decode, encode

PROXY = "proxy"
_FORMAT = 1


class Address(Struct, frozen=True):
    account: str
    url: str  # empty for the provider's own, and `PROXY` for the site's server
    has_secret: bool  # calls carried a key or a query

    def public(self) -> "Address":
        return structs.replace(self, url=_public_url(self.url))


Addresses = Mapping[str, Address]  # by provider


def _public_url(url: str) -> str:
    """Without a password, and with a bare `?` for a query. The console's `publicUrl` agrees."""
    path, mark, _ = url.partition("?")
    return re.sub(r"//[^/]*@", "//", path).rstrip("/") + mark


def _has_secret(endpoint: Endpoint) -> bool:
    return bool(endpoint.api_key) or "?" in (endpoint.base_url or "")


class Keyring:
    """The keys that the page has given, each under its address. They stay in memory."""

    def __init__(self, proxied: Mapping[str, Endpoint]) -> None:
        self._proxied = proxied
        self._given: dict[str, dict[str, Endpoint]] = {}  # by account and URL, the newest last
        self.current: Addresses = {}  # for mobs that begin from here on
        self.give({})

    def give(self, endpoints: Mapping[str, Endpoint]) -> None:
        """An account that is left out loses the keys of all its addresses."""
        self._given = {account: self._given.get(account, {}) for account in endpoints}
        chosen = {account: Address(account, PROXY, has_secret=False) for account in self._proxied}
        for account, endpoint in endpoints.items():
            url = (endpoint.base_url or "").strip()
            url = url if "?" in url else url.rstrip("/")
            self._given[account].pop(url, None)
            self._given[account][url] = endpoint
            if url or endpoint.api_key:
                chosen[account] = Address(account, url, _has_secret(endpoint))
        current = {}
        for name, provider in PROVIDERS.items():
            usual = Address(provider.account, url="", has_secret=False)
            current[name] = chosen.get(name) or chosen.get(provider.account, usual)
        self.current = current

    def endpoint(self, address: Address) -> Endpoint:
        """Raises InputError if the key that goes with `address` is not at hand."""
        if endpoint := self._find(address):
            return endpoint
        if address.url == PROXY:
            raise InputError(
                f"this run called {address.account} through the site's proxy, which is off",
                code="proxy_off",
            )
        if address.has_secret:
            where = address.public().url or "its usual address"
            raise InputError(
                f"no key for {address.account} at {where}, where this run began; enter it",
                code="missing_key",
            )
        return Endpoint(base_url=address.url or None)

    def lacks_secret(self, address: Address) -> bool:
        return address.has_secret and not _has_secret(self._find(address) or Endpoint())

    def _find(self, address: Address) -> Endpoint | None:
        if address.url == PROXY:
            return self._proxied.get(address.account)
        given = self._given.get(address.account, {})
        if address.url in given:
            return given[address.url]
        # A stored address has lost its query.
        alike = (given[url] for url in reversed(given) if _public_url(url) == address.url)
        return next(alike, None)


class _Stored(Struct):
    version: int
    addresses: dict[str, Address] = {}


_STORED = msgspec.json.Decoder(_Stored)


class AddressBook:
    """Each mob's addresses, stored with it. A child mob has its root's. Raises StoreError."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Addresses] = {}
        self._writing = asyncio.Lock()
        self._opening: str | None = None

    async def find(self, mob_id: str) -> Addresses | None:
        root = root_id(mob_id)
        return self._known.get(root) or await self.read(root)

    async def read(self, mob_id: str) -> Addresses | None:
        """From the store, where another tab may have changed them."""
        root = root_id(mob_id)
        before = self._known.get(root)
        data = await self._store.get(_key(root))
        known = self._known.get(root)
        if data is None or known is not before:  # this tab may have written newer ones meanwhile
            return known
        stored = decode(_STORED, data, f"the addresses of mob {root}")
        if stored.version > _FORMAT:
            raise StoreError("a newer mobpack stored this run; reload", code="store_too_new")
        # An equal copy in memory stays, because it still has its queries.
        if known is None or _public(known) != stored.addresses:
            self._known[root] = stored.addresses
        return self._known[root]

    async def settle(self, mob_id: str, addresses: Addresses) -> Addresses:
        """The mob's addresses. One that has none gets `addresses`."""
        root = root_id(mob_id)
        if root in self._known and root != self._opening:
            return self._known[root]
        async with self._writing:
            return await self.find(root) or await self.write(root, addresses)

    @asynccontextmanager
    async def opening(self, name: str | None) -> AsyncIterator[None]:
        """Make a mob and `write` in this block. Its model calls wait until the block ends."""
        async with self._writing:
            self._opening = name
            try:
                yield
            finally:
                self._opening = None

    async def write(self, root: str, addresses: Addresses) -> Addresses:
        try:
            await self._store.commit([], {_key(root): encode(_Stored(_FORMAT, _public(addresses)))})
        finally:
            self._known[root] = addresses  # even if the store is full, calls must go nowhere else
        return addresses


def _public(addresses: Addresses) -> dict[str, Address]:
    return {name: address.public() for name, address in addresses.items()}


def _key(root: str) -> str:
    return mob_prefix(root) + "addresses"

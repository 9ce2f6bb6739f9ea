"""Who is calling: the owner, or the holder of a grant. Each has its own share of the server."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from starlette.types import Receive

from mobpack.server.connection import ServedConnection
from mobpack.server.service import DrainingError, Service
from mobpack_runtime.errors import MobpackError, RefusedError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.rpc.grants import StoredGrant, grant_of
from mobpack_runtime.rpc.table import Scope, find_method


class UnauthorizedError(RefusedError):
    code = "unauthorized"

    def __init__(self) -> None:
        super().__init__("send 'Authorization: Bearer TOKEN', with a token that is in force")


class Client:
    def __init__(self, service: Service, token: bytes | None, rate: float) -> None:
        """`token` is None for the owner."""
        self._service = service
        self._token = token
        self._rate = rate
        self._allowance = 2 * rate
        self._counted_at = time.monotonic()
        self._stream_read_at: dict[str, float] = {}
        scopes: Sequence[Scope] | None = None if token is None else ()
        self.rpc = ServedConnection(service, "rpc", scopes)
        self.rest = ServedConnection(service, "rest", scopes)
        self.open_requests = 0
        # Done once its grant is revoked or has expired, which ends all that it has open.
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._expiry: asyncio.TimerHandle | None = None

    async def refresh(self, method_name: str | None = None) -> None:
        """Read the grant again, so that a revocation counts at once. Raises RefusedError."""
        if self._token is not None:
            grant = await grant_of(self._service.runtime, self._service.mob_id, self._token)
            if grant is None or self.ended.done():
                self._end()
                raise UnauthorizedError
            if self.rpc.principal is None:
                await self._take_up(grant)
            self.rpc.scopes = self.rest.scopes = grant.scopes
            if method_name is not None and (method := find_method(method_name)):
                self.rpc.require_method(method)

    async def _take_up(self, grant: StoredGrant) -> None:
        """What stays the same for as long as the token."""
        holder = await self._service.holder(grant.principal)
        self.rpc.act_for(holder)
        self.rest.act_for(holder)
        self.rpc.expires_at_ms = grant.expires_at_ms
        if grant.expires_at_ms is not None and self._expiry is None:
            seconds = grant.expires_at_ms / 1000 - self._service.runtime.setup.clock()
            self._expiry = asyncio.get_running_loop().call_later(seconds, self._end)

    def _end(self) -> None:
        # Its scopes stay: a guest's also narrows the reach of the calls that are under way.
        if self._expiry is not None:
            self._expiry.cancel()
        if not self.ended.done():
            self.ended.set_result(None)
        self.rpc.close()

    def require_in_force(self) -> None:
        if self.ended.done():
            raise UnauthorizedError

    def count_request(self) -> None:
        """Raises MobpackError past the client's rate."""
        now = time.monotonic()
        earned = (now - self._counted_at) * self._rate
        self._allowance = min(self._allowance + earned, 2 * self._rate)
        self._counted_at = now
        if self._allowance < 1 or self.open_requests >= limits.MAX_OPEN_REQUESTS:
            raise MobpackError(
                f"a token may make {self._rate:g} requests a second and have "
                f"{limits.MAX_OPEN_REQUESTS} open; slow down",
                code="too_many_requests",
            )
        self._allowance -= 1

    async def call(
        self, connection: ServedConnection, receive: Receive, name: str, params: dict[str, Any]
    ) -> object:
        """A wait ends with its caller, its grant or the server. Anything else runs to its end."""
        self.require_in_force()  # its body may have come long after its head
        method = find_method(name)
        if method is None or not method.waits:
            return await connection.call(name, params)
        if (stream_id := str(params.get("stream_id"))) in connection.streams:
            self._stream_read_at[stream_id] = time.monotonic()
        calling = asyncio.ensure_future(connection.call(name, params))
        leaving = asyncio.ensure_future(departure(receive))
        try:
            ends: list[asyncio.Future[Any]] = [calling, leaving, self._service.stopped, self.ended]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            self.require_in_force()
            if not calling.done():
                raise DrainingError
            result = calling.result()
        finally:
            calling.cancel()
            leaving.cancel()
        await self.refresh(name)
        return result

    def close_abandoned_streams(self) -> None:
        """Over HTTP, nothing says that the reader of a stream has gone."""
        now = time.monotonic()
        streams = self.rpc.streams
        self._stream_read_at = {name: self._stream_read_at.get(name, now) for name in streams}
        for name, read_at in self._stream_read_at.items():
            if now - read_at > limits.ABANDONED_STREAM_SECONDS:
                streams.pop(name).close()


async def departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Clients:
    def __init__(self, service: Service, owner_tokens: Sequence[str], rate: float) -> None:
        self._service = service
        self._rate = rate
        self._owner = Client(service, None, rate)
        # By hash, so that the time of a lookup says nothing about a token.
        self._known = {_hash(token.encode()): self._owner for token in owner_tokens}
        self._strangers = Client(service, b"", rate)
        service.grant_watchers.append(self._drop_ended)

    async def admit(self, authorization: bytes) -> Client:
        """Raises MobpackError. Strangers share one allowance, and use up nobody else's."""
        scheme, _, token = authorization.partition(b" ")
        token = token.strip() if scheme.lower() == b"bearer" else b""
        client = self._known.get(key := _hash(token))
        try:
            await (client := client or Client(self._service, token, self._rate)).refresh()
        except UnauthorizedError:
            self._strangers.count_request()
            raise
        client = self._known.setdefault(key, client)
        client.count_request()
        return client

    async def tidy(self) -> None:
        while True:
            await asyncio.sleep(limits.ABANDONED_STREAM_SECONDS / 4)
            for client in self._known.values():
                client.close_abandoned_streams()
            await self._drop_ended()

    async def _drop_ended(self) -> None:
        for key, client in list(self._known.items()):
            with suppress(MobpackError):
                await client.refresh()
            if client.ended.done():
                self._known.pop(key, None)


def _hash(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()

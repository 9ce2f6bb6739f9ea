"""A controller's bound hosts, and its line to each."""

import asyncio
import os
import re
from contextlib import suppress
from types import NoneType
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec import Struct, structs

from mobpack.hosts import protocol
from mobpack.platform.extras import require_nats
from mobpack_runtime.errors import InputError, MobError, MobpackError, RefusedError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.ports import Store
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.store.journal import check_format, decode, encode

if TYPE_CHECKING:
    from nats.aio.msg import Msg

    from mobpack.hosts.broker import Broker
    from mobpack.hosts.peer import Peer

_PREFIX = "host/"
_OWN_KEY = "controller-key"


class _Binding(Struct, frozen=True):
    host_id: str
    nats: str
    key: bytes
    epoch: int  # the host's newest boot; an older process with the same keys is not heard
    capabilities: dict[str, Any]


_BINDING = msgspec.json.Decoder(_Binding)


class Listener(Protocol):
    """One mob's side of what a host asks."""

    async def answer(self, call: protocol.AnyCall) -> object: ...

    def notice(self, call: protocol.Live) -> None: ...


class Controller:
    """Methods raise MobpackError."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._caller = new_id()
        self._brokers: dict[str, Broker] = {}
        self._peers: dict[str, Peer] = {}
        self._connecting = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None
        # By host, and then by session id or by the mob's name there.
        self.listeners: dict[tuple[str, str], Listener] = {}

    async def bind(self, fields: dict[str, Any]) -> dict[str, Any]:
        require_nats()
        from nats.errors import Error as NatsError

        from mobpack.hosts import sealing

        descriptor = _parse(fields)
        host = descriptor.host_id
        private = await self._own_key()
        key = sealing.binding_key(private, descriptor.public_key, descriptor.token)
        request = sealing.Seal(descriptor.token, "bind", host).close(sealing.public_key(private))
        async with self._connecting:
            broker = await self._broker(descriptor.nats)
        answer = None
        with suppress(NatsError, TimeoutError):
            reply = await broker.client.request(
                f"mobpack-bind.{host}", request, limits.BRIEF_SILENCE_SECONDS
            )
            answer = sealing.Seal(key, "bound", host).open(reply.data)
            if answer is None:
                raise RefusedError(
                    f"host {host} refused the descriptor: it serves once",
                    code="descriptor_used",
                )
        if answer is None:
            raise MobError(f"host {host} does not answer; is it running?", code="host_unavailable")
        epoch, capabilities = msgspec.json.decode(answer, type=tuple[int, dict[str, Any]])
        await self._drop(host)
        binding = _Binding(host, descriptor.nats, key, epoch, capabilities)
        await self._store.commit([], {_PREFIX + host: encode(binding)})
        return {"host_id": host, "authority_epoch": epoch, "capabilities": capabilities}

    async def _own_key(self) -> bytes:
        """Stored before it is used, so that a bind whose answer is lost can be repeated."""
        await check_format(self._store)
        if (key := await self._store.get(_OWN_KEY)) is None:
            key = os.urandom(32)
            await self._store.commit([], {_OWN_KEY: key})
        return key

    async def revoke(self, host: str) -> None:
        await self._binding(host)
        with suppress(MobpackError):  # a host that is away is revoked all the same
            await (await self.peer(host)).ask(protocol.Revoke(), NoneType, limits.LISTING_SECONDS)
        await self._store.commit([], {_PREFIX + host: None})
        await self._drop(host)

    async def bound(self) -> list[dict[str, Any]]:
        async def described(binding: _Binding) -> dict[str, Any]:
            reachability = "unreachable"
            epoch = binding.epoch
            with suppress(MobpackError):
                peer = await self.peer(binding.host_id)
                await peer.ask(protocol.Hello(), NoneType, limits.LISTING_SECONDS)
                reachability = "reachable"
                epoch = peer.epoch
            return {
                "host_id": binding.host_id,
                "bind_phase": "bound",
                "authority_epoch": epoch,
                "endpoint": binding.nats,
                "capabilities": binding.capabilities,
                "control_reachability": reachability,
            }

        bindings = [decode(_BINDING, value, key) for key, value in await self._store.scan(_PREFIX)]
        return await asyncio.gather(*map(described, bindings))

    async def _binding(self, host: str) -> _Binding:
        stored = await self._store.get(_PREFIX + host) if host.isascii() else None
        if stored is None:
            raise _unbound(host)
        return decode(_BINDING, stored, _PREFIX + host)

    async def _broker(self, url: str) -> "Broker":
        from mobpack.hosts.broker import Broker

        if url not in self._brokers:
            self._brokers[url] = await Broker(url).connect()
        return self._brokers[url]

    async def peer(self, host: str, *, patient: bool = False) -> "Peer":
        """A `patient` caller waits for a broker that is away."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + (limits.LONG_SILENCE_SECONDS if patient else 0)
        while host not in self._peers:
            binding = await self._binding(host)
            try:
                async with self._connecting:
                    if host not in self._peers:
                        self._peers[host] = await self._connect(binding)
            except MobpackError as error:
                if error.code != "host_unavailable" or loop.time() >= deadline:
                    raise
                await asyncio.sleep(limits.PROBE_SECONDS)
        return self._peers[host]

    async def _connect(self, binding: _Binding) -> "Peer":
        require_nats()
        from mobpack.hosts.peer import Peer
        from mobpack.hosts.sealing import Seal

        host = binding.host_id
        caller = self._caller

        def listener_of(call: protocol.AnyCall) -> Listener | None:
            if isinstance(call, protocol.ReadTeam):
                return self.listeners.get((host, call.mob))
            if isinstance(call, protocol.InTurn | protocol.Live):
                return self.listeners.get((host, call.session))
            return None

        async def answer(_: Peer, call: protocol.AnyCall) -> object:
            if (listener := listener_of(call)) is None:
                raise MobError("that turn is not being driven", code="not_driven")
            return await listener.answer(call)

        def notice(call: protocol.AnyCall) -> None:
            if isinstance(call, protocol.Live) and (listener := listener_of(call)):
                listener.notice(call)

        def follow_restart(epoch: int) -> bool:
            peer.epoch = max(peer.epoch, epoch)
            return peer.epoch == epoch

        async def on_message(message: "Msg") -> None:
            if host in self._peers:
                self._peers[host].receive(message.data)

        broker = await self._broker(binding.nats)
        await broker.listen(host, caller, f"out.{caller}", on_message)
        peer = Peer(
            f"host {host}",
            broker=broker,
            subject=f"mobpack.{host}.in.{caller}",
            sending=Seal(binding.key, "to-host", caller),
            receiving=Seal(binding.key, "to-controller", caller),
            handler=answer,
            notice=notice,
        )
        peer.epoch = binding.epoch
        peer.admits_epoch = follow_restart
        self._watcher = self._watcher or asyncio.create_task(self._watch_bindings())
        return peer

    async def _watch_bindings(self) -> None:
        """Notice a host that another process has revoked, and store each host's newest epoch."""
        while True:
            await asyncio.sleep(limits.PROBE_SECONDS)
            for host, peer in list(self._peers.items()):
                with suppress(MobpackError):
                    if await self._store.get(_PREFIX + host) is None:
                        await self._drop(host)
                    elif (binding := await self._binding(host)).epoch < peer.epoch:
                        newer = encode(structs.replace(binding, epoch=peer.epoch))
                        await self._store.commit([], {_PREFIX + host: newer})

    async def _drop(self, host: str) -> None:
        if peer := self._peers.pop(host, None):
            await peer.close(_unbound(host))

    async def close(self) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
            await asyncio.gather(self._watcher, return_exceptions=True)
        for host in list(self._peers):
            await self._drop(host)
        for broker in self._brokers.values():
            await broker.close()


def _unbound(host: str) -> MobError:
    return MobError(f"no host {host!a} is bound", code="host_not_bound")


def _parse(fields: dict[str, Any]) -> protocol.Descriptor:
    if fields.get("format_version", protocol.VERSION) != protocol.VERSION:
        raise InputError("the descriptor comes from another version of mobpack; use the same one")
    try:
        descriptor = msgspec.convert(fields, protocol.Descriptor)
        sizes = {len(descriptor.public_key), len(descriptor.token)}
        if sizes != {32} or not any(descriptor.public_key):
            raise msgspec.ValidationError("its keys are damaged")
        if not re.fullmatch("[0-9a-f]{12}", descriptor.host_id):
            raise msgspec.ValidationError("its host_id is damaged")
    except msgspec.ValidationError as error:
        raise InputError(
            f"not a descriptor that a host wrote: {error}", case="not_a_descriptor"
        ) from None
    return descriptor

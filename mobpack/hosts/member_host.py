"""A member host: it runs the sessions that its one controller places on it."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from mobpack.api.mobs import Host, open_runtime
from mobpack.hosts import protocol, sealing
from mobpack.hosts.hosted_mobs import HostedMob, HostedMobs
from mobpack.hosts.hosted_turn import HostedTurn
from mobpack.hosts.peer import Peer
from mobpack.packs.trust import trust_policy
from mobpack.platform.extras import require_nats
from mobpack.platform.home import user_folder
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.store.journal import decode, encode

if TYPE_CHECKING:
    from nats.aio.msg import Msg

    from mobpack.hosts.broker import Broker

_IDENTITY_KEY = "member-host"


class _Identity(Struct):
    host_id: str
    private_key: bytes
    token: bytes
    # One for each start. They rise by random steps, so two copies of a host never share a new one.
    epochs: list[int] = []
    controller: bytes | None = None  # the public key of the one that used the token

    @property
    def epoch(self) -> int:
        return self.epochs[-1] if self.epochs else 0


_IDENTITY = msgspec.json.Decoder(_Identity)


class MemberHost:
    def __init__(
        self, runtime: Runtime, hosted_mobs: HostedMobs, broker: "Broker", me: _Identity
    ) -> None:
        self._runtime = runtime
        self._hosted_mobs = hosted_mobs
        self._broker = broker
        self._me = me
        self._peers: dict[str, Peer] = {}  # one for each of the controller's processes
        self._turns: dict[str, HostedTurn] = {}  # by session
        self._early_interrupts: dict[str, protocol.Interrupt] = {}
        self._key = self._binding_key(me.controller)
        self.id = me.host_id
        self.stopped: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def descriptor(self) -> dict[str, object] | None:
        """What `bind` takes. It is a secret, and None once it has been used."""
        if self._me.controller is not None:
            return None
        public = sealing.public_key(self._me.private_key)
        descriptor = protocol.Descriptor(
            protocol.VERSION, self.id, self._broker.url, public, self._me.token
        )
        fields: dict[str, object] = msgspec.to_builtins(descriptor)
        return fields

    def _binding_key(self, controller: bytes | None) -> bytes | None:
        return controller and sealing.binding_key(self._me.private_key, controller, self._me.token)

    async def _save(self) -> None:
        await self._runtime.store.commit([], {_IDENTITY_KEY: encode(self._me)})

    async def start(self) -> None:
        await self._save()
        await self._broker.client.subscribe(f"mobpack-bind.{self.id}", cb=self._on_bind)
        await self._broker.listen(self.id, f"host-{self._me.epoch}", "in.*", self._on_message)

    async def _on_bind(self, message: "Msg") -> None:
        me = self._me
        controller = sealing.Seal(me.token, "bind", self.id).open(message.data)
        # The same controller may ask again, in case the answer was lost.
        if controller is None or me.controller not in (None, controller):
            await message.respond(b"refused")
            return
        self._key = self._binding_key(controller)
        me.controller = controller
        await self._save()
        capabilities = {
            "approval_forwarding": True,
            "autonomous_members": True,
            "durable_sessions": True,
            "hard_cancel_member": True,
            "memory_store": True,
            "mcp": find_spec("mcp") is not None,
            "engine_version": version("mobpack"),
            "protocol_min": protocol.VERSION,
            "protocol_max": protocol.VERSION,
        }
        assert self._key is not None
        answer = sealing.Seal(self._key, "bound", self.id).close(encode((me.epoch, capabilities)))
        await message.respond(answer)

    async def _on_message(self, message: "Msg") -> None:
        caller = message.subject.rpartition(".")[2]
        if self._key is None or self.stopped.done():
            return
        if peer := self._peers.get(caller):
            peer.receive(message.data)
            return
        receiving = sealing.Seal(self._key, "to-host", caller)
        if receiving.open(message.data) is None:
            return
        peer = Peer(
            "the controller",
            broker=self._broker,
            subject=f"mobpack.{self.id}.out.{caller}",
            sending=sealing.Seal(self._key, "to-controller", caller),
            receiving=receiving,
            handler=self._answer,
        )
        self._peers[caller] = peer
        peer.epoch = self._me.epoch
        peer.admits_epoch = self._is_own_epoch
        peer.receive(message.data)

    def _is_own_epoch(self, epoch: int) -> bool:
        """An unknown epoch means that the controller has met a newer copy of this host."""
        if epoch not in self._me.epochs:
            self._stop("another copy of this host has taken its place")
        return not self.stopped.done()

    def _stop(self, reason: str) -> None:
        if not self.stopped.done():
            self.stopped.set_result(reason)
            for turn in self._turns.values():
                turn.task.cancel()

    async def forget_silent_controllers(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(limits.BRIEF_SILENCE_SECONDS)
            for caller, peer in list(self._peers.items()):
                if loop.time() - peer.heard_at > limits.LONG_SILENCE_SECONDS:
                    await self._peers.pop(caller).close(MobError("the controller has gone"))

    async def close(self) -> None:
        self._stop("it was closed")
        turns = [turn.task for turn in self._turns.values()]
        while self._peers:
            _, peer = self._peers.popitem()
            await peer.close(MobError("the host is stopping"))
        await asyncio.gather(*turns, return_exceptions=True)

    async def _hosted_mob(self, ref: protocol.MobRef, peer: Peer) -> HostedMob:
        busy = (turn.call.mob.name for turn in self._turns.values())
        return await self._hosted_mobs.get(ref, peer, busy)

    async def _answer(self, peer: Peer, call: protocol.AnyCall) -> object:
        match call:
            case protocol.RunTurn():
                return await self._run_turn(call, peer)
            case protocol.Open():
                hosted = await self._hosted_mob(call.mob, peer)
                await hosted.own_tools(call.session)
                await hosted.open(
                    call.session,
                    new=call.new,
                    seed=call.seed,
                    resume_from_role=call.resume_from_role,
                )
                await hosted.mob.context.log.journal.sync()
            case protocol.Interrupt():
                turn = self._turns.get(call.session)
                if turn is not None and turn.call.turn == call.turn:
                    await turn.interrupt(call.status)
                else:  # it may have overtaken its turn
                    self._early_interrupts[call.session] = call
                    if len(self._early_interrupts) > limits.SESSIONS_REMEMBERED:
                        del self._early_interrupts[next(iter(self._early_interrupts))]
            case protocol.History():
                mob = await self._runtime.look_at(call.mob)
                return await mob.session_history(
                    call.session, call.start, min(call.limit, MAX_PAGE)
                )
            case protocol.Erase():
                await self._hosted_mobs.erase(call.mob, compact=call.compact)
            case protocol.Revoke():
                self._key = None
                self._me.controller = None
                self._me.token = os.urandom(32)
                await self._save()
                reason = "its controller has revoked it; start it again for a new descriptor"
                asyncio.get_running_loop().call_later(limits.LIVE_SECONDS, self._stop, reason)
        return None

    async def _run_turn(self, call: protocol.RunTurn, peer: Peer) -> protocol.Outcome:
        hosted = await self._hosted_mob(call.mob, peer)
        session = call.session
        tools = await hosted.own_tools(session)
        if hosted.sessions.get(session.id) != session:
            await hosted.open(session)
        while (turn := self._turns.get(session.id)) is not None:
            if (turn.call.turn, turn.call.mob.fence) > (call.turn, call.mob.fence):
                raise MobError("a newer controller drives this member", code="stale_fence_token")
            if turn.call.turn == call.turn and not turn.task.cancelling():
                turn.take_over(call, peer)
                break
            turn.task.cancel()  # its controller has given up on it
            await asyncio.wait([turn.task])
        else:
            turn = self._turns[session.id] = HostedTurn(hosted.mob.context, call, peer)
            early = self._early_interrupts.pop(session.id, None)
            if early is not None and early.turn == call.turn:
                await turn.interrupt(early.status)
            turn.task = asyncio.create_task(turn.run(tools))
            turn.task.add_done_callback(lambda _: self._turns.pop(session.id))
        try:
            return await asyncio.shield(turn.task)
        except asyncio.CancelledError:
            if turn.call is call:
                turn.task.cancel()
            raise


@asynccontextmanager
async def member_host(
    nats_url: str, host: Host | None = None, *, rebind: bool = False
) -> AsyncIterator[MemberHost]:
    """Serve members until the block ends. `rebind` forgets the controller, for a new descriptor.

    Raises MobpackError.
    """
    require_nats()
    from mobpack.hosts.broker import Broker

    host = host or Host()
    # A controller chooses no path on this machine, and no download.
    host = replace(host, local_models=host.local_models or ())
    storage = host.storage or user_folder("data") / "host.sqlite3"
    downloads = user_folder("cache") / "host-packs"
    async with AsyncExitStack() as stack:
        broker = Broker(nats_url)
        runtime = await stack.enter_async_context(open_runtime(replace(host, storage=storage)))
        release = await runtime.store.lock(_IDENTITY_KEY)
        if release is None:
            raise MobpackError(
                "a host is running on this store already; give each its own MOBPACK_HOME",
                code="host_busy",
            )
        stack.callback(release)
        await runtime.journal()
        stored = await runtime.store.get(_IDENTITY_KEY)
        me = _Identity(new_id(), os.urandom(32), os.urandom(32))
        if stored:
            me = decode(_IDENTITY, stored, _IDENTITY_KEY)
        if rebind:
            me.controller = None
            me.token = os.urandom(32)
        me.epochs = [*me.epochs[-limits.EPOCHS_REMEMBERED :], me.epoch + 1 + secrets.randbits(20)]
        # A host that has served before waits for a broker that is away, as after a power cut.
        await broker.connect(patient=me.controller is not None)
        stack.push_async_callback(broker.close)
        hosted_mobs = HostedMobs(runtime, host.trust or trust_policy(), downloads)
        stack.push_async_callback(hosted_mobs.close)
        serving = MemberHost(runtime, hosted_mobs, broker, me)
        stack.push_async_callback(serving.close)
        await serving.start()
        forgetting = asyncio.create_task(serving.forget_silent_controllers())
        stack.callback(forgetting.cancel)
        yield serving

"""Calls in both directions between one controller process and one host.

A call stays open until it is answered. While it is, the caller keeps asking whether the other side
is working on it, and sends it again if not. That covers a lost message, a restarted broker and a
restarted peer alike. The durable outbox is each side's journal, from which the calls are made.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Raw, Struct

from mobpack.hosts.protocol import AnyCall
from mobpack.hosts.sealing import Seal
from mobpack_runtime.errors import MobError, MobpackError, RefusedError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.store.journal import encode

if TYPE_CHECKING:
    from mobpack.hosts.broker import Broker

log = logging.getLogger("mobpack")

T = TypeVar("T")
Handler = Callable[["Peer", AnyCall], Awaitable[object]]

_ITEMS_PER_FRAME = 256


class _Item(Struct, tag=True, array_like=True, gc=False):
    pass


class _Ask(_Item):
    id: int
    call: AnyCall


class _Answer(_Item):
    id: int
    value: Raw


class _Failure(_Item):
    id: int
    code: str
    message: str
    refused: bool
    facts: dict[str, object] = {}


class _Withdraw(_Item):
    id: int


class _Probe(_Item):
    ids: list[int]


class _Missing(_Item):
    ids: list[int]


class _Piece(Struct, array_like=True):
    """The host's epoch as the sender knows it, and one part of a list of items."""

    epoch: int
    frame: int
    number: int
    last: bool
    data: bytes


_ITEMS = msgspec.json.Decoder(list[_Ask | _Answer | _Failure | _Withdraw | _Probe | _Missing])
_PIECE = msgspec.msgpack.Decoder(_Piece)


class _OpenCall(Struct, gc=False):
    ask: _Ask
    answer: "asyncio.Future[Raw]"
    patience: float
    since: float


class Peer:
    def __init__(
        self,
        name: str,
        *,
        broker: "Broker",
        subject: str,
        sending: Seal,
        receiving: Seal,
        handler: Handler,
        notice: Callable[[AnyCall], None] = lambda call: None,
    ) -> None:
        """`handler` answers what the other side asks, and `notice` gets what it only tells."""
        self.name = name
        self.epoch = 0
        self.admits_epoch: Callable[[int], bool]
        self._broker = broker
        self._subject = subject
        self._sending = sending
        self._receiving = receiving
        self._handler = handler
        self._notice = notice
        self._loop = asyncio.get_running_loop()
        # From a random start, so that an answer to an earlier process fits no call of this one.
        self._ids = count(int.from_bytes(os.urandom(6)) + 1)
        self._open: dict[int, _OpenCall] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._outbox: list[_Item] = []
        self._flusher: asyncio.Task[None] | None = None
        self._pieces: list[_Piece] = []
        self._closed: MobpackError | None = None
        self.heard_at = self._loop.time()
        self._prober = self._loop.call_later(limits.PROBE_SECONDS, self._probe)

    async def ask(self, call: AnyCall, answer: type[T], patience: float) -> T:
        """Cancelling this cancels the other side's work on it.

        Raises what the other side raised, or MobError after `patience` seconds of silence.
        """
        if self._closed is not None:
            raise self._closed
        ask = _Ask(next(self._ids), call)
        pending = _OpenCall(ask, self._loop.create_future(), patience, self._loop.time())
        self._open[ask.id] = pending
        self._send(ask)
        try:
            value: T = msgspec.json.decode(await pending.answer, type=answer)
            return value
        except asyncio.CancelledError:
            self._send(_Withdraw(ask.id))
            raise
        finally:
            del self._open[ask.id]

    def tell(self, call: AnyCall) -> None:
        self._send(_Ask(0, call))

    def _send(self, item: _Item) -> None:
        if self._closed is None:
            self._outbox.append(item)
            if self._flusher is None:
                self._flusher = self._loop.create_task(self._flush())

    async def _flush(self) -> None:
        """All that was sent in one pass of the loop travels together."""
        try:
            while self._outbox:
                items = self._outbox[:_ITEMS_PER_FRAME]
                del self._outbox[:_ITEMS_PER_FRAME]
                data = encode(items)
                frame = next(self._ids)
                for number, start in enumerate(range(0, len(data), limits.PIECE_BYTES)):
                    end = start + limits.PIECE_BYTES
                    piece = _Piece(self.epoch, frame, number, end >= len(data), data[start:end])
                    sealed = self._sending.close(msgspec.msgpack.encode(piece))
                    await self._broker.publish(self._subject, sealed)
        finally:
            self._flusher = None

    def receive(self, sealed: bytes) -> None:
        """Ignores what did not come from the other side, or concerns a host since replaced."""
        plain = self._receiving.open(sealed)
        if plain is None or self._closed is not None:
            return
        try:
            piece = _PIECE.decode(plain)
            if piece.epoch != self.epoch and not self.admits_epoch(piece.epoch):
                return
            self.heard_at = self._loop.time()
            if data := self._assemble(piece):
                for item in _ITEMS.decode(data):
                    self._take(item)
        except (msgspec.DecodeError, RecursionError) as error:
            log.warning("%s sent what this version cannot read: %s", self.name, error)

    def _assemble(self, piece: _Piece) -> bytes | None:
        if piece.number == 0:
            self._pieces = []
        elif len(self._pieces) != piece.number or self._pieces[0].frame != piece.frame:
            return None
        if piece.number * limits.PIECE_BYTES < limits.MAX_FRAME_BYTES:
            self._pieces.append(piece)
        if not piece.last:
            return None
        pieces = self._pieces
        self._pieces = []
        return b"".join([part.data for part in pieces])

    def _take(self, item: _Item) -> None:
        match item:
            case _Ask(id=0):
                self._notice(item.call)
            case _Ask() if item.id not in self._serving:
                self._serving[item.id] = self._loop.create_task(self._serve(item))
            case _Answer() | _Failure():
                pending = self._open.get(item.id)
                if pending is None or pending.answer.done():
                    return
                if isinstance(item, _Answer):
                    pending.answer.set_result(item.value)
                else:
                    kind = RefusedError if item.refused else MobError
                    error = kind(f"{self.name}: {item.message}", code=item.code)
                    error.facts = item.facts
                    pending.answer.set_exception(error)
            case _Withdraw() if task := self._serving.pop(item.id, None):
                task.cancel()
            case _Probe():
                self._send(_Missing([id for id in item.ids if id not in self._serving]))
            case _Missing():
                for pending in filter(None, map(self._open.get, item.ids)):
                    if not pending.answer.done():
                        self._send(pending.ask)

    async def _serve(self, ask: _Ask) -> None:
        try:
            self._send(_Answer(ask.id, Raw(encode(await self._handler(self, ask.call)))))
        except MobpackError as error:
            refused = isinstance(error, RefusedError)
            self._send(_Failure(ask.id, error.code, str(error), refused, facts=error.facts))
        except Exception:
            log.exception("a call from %s failed", self.name)
            self._send(_Failure(ask.id, "internal", "internal error", False))
        finally:
            if self._serving.get(ask.id) is asyncio.current_task():
                del self._serving[ask.id]

    def _probe(self) -> None:
        now = self._loop.time()
        overdue = []
        self._prober = self._loop.call_later(limits.PROBE_SECONDS, self._probe)
        for id, pending in self._open.items():
            if now - max(pending.since, self.heard_at) > pending.patience:
                silent = f"{self.name} has not answered for {pending.patience:g} s"
                _fail(pending, MobError(silent, code="host_unavailable"))
            elif now - pending.since > limits.PROBE_SECONDS / 2:
                overdue.append(id)
        if overdue:
            self._send(_Probe(overdue))

    async def close(self, reason: MobpackError) -> None:
        """Send what is waiting, fail the open calls and stop serving."""
        self._closed = reason
        self._prober.cancel()
        for pending in self._open.values():
            _fail(pending, reason)
        tasks = [task for task in self._serving.values() if task is not asyncio.current_task()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, *filter(None, [self._flusher]), return_exceptions=True)


def _fail(pending: _OpenCall, error: MobpackError) -> None:
    if not pending.answer.done():
        pending.answer.set_exception(error)

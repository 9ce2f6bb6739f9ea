"""What the controller can ask of a host's copy of a mob without driving that mob."""

from contextlib import suppress
from types import NoneType

import msgspec
from msgspec import Struct

from mobpack.hosts import protocol
from mobpack.hosts.controller import Controller
from mobpack.hosts.documents import REGISTRATIONS
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits.hosts import BRIEF_SILENCE_SECONDS
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.messages import Message
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import decode, encode


class Registration(Struct, frozen=True, array_like=True):
    name: str  # of the mob on that host
    fence_token: int


_REGISTRATION = msgspec.json.Decoder(Registration)


class HostedCopy:
    """Methods raise MobpackError."""

    def __init__(self, log: MobLog, controller: Controller, host: str) -> None:
        self._journal = log.journal
        self._controller = controller
        self._host = host
        self._key = log.prefix + REGISTRATIONS + host

    async def _registration(self) -> Registration:
        stored = await self._journal.store.get(self._key)
        return decode(_REGISTRATION, stored, self._key) if stored else Registration(new_id(), 0)

    async def register(self) -> Registration:
        """Take the next fence token, so that the host prefers this process to any before it."""
        last = await self._registration()
        registration = Registration(last.name, last.fence_token + 1)
        self._journal.put(self._key, encode(registration))
        await self._journal.sync()
        return registration

    async def history(self, session_id: str, start: int, limit: int) -> tuple[list[Message], int]:
        peer = await self._controller.peer(self._host)
        name = (await self._registration()).name
        messages: list[Message] = []
        while True:
            wanted = min(limit - len(messages), MAX_PAGE)
            call = protocol.History(name, session_id, start + len(messages), wanted)
            page, total = await peer.ask(call, tuple[list[Message], int], BRIEF_SILENCE_SECONDS)
            messages += [protocol.unnumbered(message, native=True) for message in page]
            if not page or len(messages) >= min(limit, total - start):
                return messages, total


async def erase_copies(controller: Controller, host: str, registrations: list[bytes]) -> bool:
    """Whether the host has erased them all, or is revoked and so cannot be asked."""
    names = []
    for stored in registrations:
        with suppress(msgspec.DecodeError):  # a damaged one names nothing to erase
            names.append(_REGISTRATION.decode(stored).name)
    try:
        peer = await controller.peer(host)
        for name in names:
            call = protocol.Erase(name, compact=name == names[-1])
            await peer.ask(call, NoneType, BRIEF_SILENCE_SECONDS)
    except MobpackError as error:
        return error.code == "host_not_bound"
    return True

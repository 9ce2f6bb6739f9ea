"""Members on other machines. Nothing heavy is imported until a host is used."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mobpack.hosts.documents import REGISTRATIONS
from mobpack.hosts.routing import RoutedSessions
from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.sessions import ControllingMob
from mobpack_runtime.messages import Message
from mobpack_runtime.ports import Store
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.summaries import stored_family

if TYPE_CHECKING:
    from mobpack.hosts.controller import Controller


class Placement:
    """A runtime's `MemberHosts`. `own_model` says that its model is an object in this process."""

    def __init__(self, store: Store, *, own_model: bool = False) -> None:
        self._store = store
        self._controller: Controller | None = None
        self.own_model = own_model

    @property
    def controller(self) -> "Controller":
        if self._controller is None:
            from mobpack.hosts.controller import Controller

            self._controller = Controller(self._store)
        return self._controller

    async def bind(self, descriptor: dict[str, Any]) -> dict[str, Any]:
        return await self.controller.bind(descriptor)

    async def revoke(self, host_id: str) -> None:
        await self.controller.revoke(host_id)

    async def bound(self) -> list[dict[str, Any]]:
        return await self.controller.bound()

    async def close(self) -> None:
        if self._controller is not None:
            await self._controller.close()

    def route(self, local: SessionService, mob: ControllingMob) -> SessionService:
        return RoutedSessions(local, mob, self)

    async def history(
        self, log: MobLog, host_id: str, session_id: str, start: int, limit: int
    ) -> tuple[list[Message], int]:
        from mobpack.hosts.hosted_copy import HostedCopy

        return await HostedCopy(log, self.controller, host_id).history(session_id, start, limit)

    async def erase(self, mob_ids: Sequence[str]) -> dict[str, str]:
        copies: dict[str, list[tuple[str, bytes]]] = {}  # each host's mobs and their registrations
        for mob_id in mob_ids:
            for relative in await stored_family(self._store, mob_id):
                prefix = mob_prefix(relative) + REGISTRATIONS
                for key, registration in await self._store.scan(prefix):
                    copies.setdefault(key.removeprefix(prefix), []).append((mob_id, registration))
        left: dict[str, str] = {}
        for host, held in copies.items():
            from mobpack.hosts.hosted_copy import erase_copies

            if not await erase_copies(self.controller, host, [stored for _, stored in held]):
                left |= {mob_id: host for mob_id, _ in held}
        return left

"""Members on other machines. Nothing heavy is imported until a host is used."""

from typing import TYPE_CHECKING, Any

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.ports import Store

if TYPE_CHECKING:
    from mobpack.hosts.controller import Controller


class Placement:
    """A runtime's `HostDirectory`. `own_model` says that its model is an object in this process."""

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

    def feature(self, mob: Mob) -> Feature:
        return _Routing(self, mob)


class _Routing(Feature):
    def __init__(self, placement: Placement, mob: Mob) -> None:
        self._placement = placement
        self._mob = mob

    def wrap_sessions(self, sessions: SessionService) -> SessionService:
        from mobpack.hosts.routing import RoutedSessions

        self._sessions = RoutedSessions(sessions, self._mob, self._placement)
        return self._sessions

    async def erase(self) -> None:
        await self._sessions.erase()

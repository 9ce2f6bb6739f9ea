"""The `SessionService` that sends each call to wherever its session lives."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Protocol

from mobpack_runtime.agent.service import (
    SessionService,
    SessionSpec,
    TurnLink,
    TurnRequest,
    TurnResult,
)
from mobpack_runtime.engine.sessions import ControllingMob
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import Message

if TYPE_CHECKING:
    from mobpack.hosts.controller import Controller
    from mobpack.hosts.remote import RemoteSessions


class _Placement(Protocol):
    own_model: bool

    @property
    def controller(self) -> "Controller": ...


class RoutedSessions:
    def __init__(self, local: SessionService, mob: ControllingMob, placement: _Placement) -> None:
        self._local = local
        self._mob = mob
        self._placement = placement
        self._remotes: dict[str, RemoteSessions] = {}  # by host
        spawns = (member.spawn for member in mob.log.state.members.values())
        self._hosts = {spawn.session_id: spawn.host for spawn in spawns if spawn.host}

    def _remote(self, host: str) -> "RemoteSessions":
        if host not in self._remotes:
            from mobpack.hosts.remote import RemoteSessions

            self._remotes[host] = RemoteSessions(self._mob, self._placement.controller, host)
        return self._remotes[host]

    def _service(self, session_id: str) -> SessionService:
        host = self._hosts.get(session_id)
        return self._local if host is None else self._remote(host)

    async def open(self, spec: SessionSpec) -> None:
        if spec.host is None:
            await self._local.open(spec)
            self._hosts.pop(spec.session_id, None)
            return
        if self._mob.team.definition.profiles[spec.role].tools.workgraph:
            raise _unportable(spec, "WorkGraph tools")
        if self._placement.own_model:
            raise _unportable(spec, "a model that is an object in this process")
        await self._remote(spec.host).open(spec)
        self._hosts[spec.session_id] = spec.host

    def run_turn(self, request: TurnRequest, link: TurnLink) -> Coroutine[Any, Any, TurnResult]:
        """Not a coroutine of its own, which every step of every turn would pass through."""
        return self._service(request.session_id).run_turn(request, link)

    async def interrupt(self, session_id: str, turn_id: str) -> None:
        await self._service(session_id).interrupt(session_id, turn_id)

    async def history(self, session_id: str, start: int, limit: int) -> tuple[list[Message], int]:
        return await self._service(session_id).history(session_id, start, limit)

    async def archive(self, session_id: str) -> None:
        await self._service(session_id).archive(session_id)


def _unportable(spec: SessionSpec, what: str) -> MobError:
    return MobError(
        f"'{spec.identity}' cannot be placed on a host, because it has {what}; "
        "leave out its placement",
        code="unportable_spec",
    )

"""Where a mob's sessions live, as far as the mob needs to know."""

import asyncio
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.content import Attachments
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.messages import Message
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.team import Team

_WHOLE_TRANSCRIPT = 1 << 60


async def whole_transcript(sessions: SessionService, session_id: str) -> list[Message]:
    messages, _ = await sessions.history(session_id, 0, _WHOLE_TRANSCRIPT)
    return messages


class ControllingMob(Struct, frozen=True, kw_only=True):
    """What a platform needs of a mob in order to run its members elsewhere."""

    team: Team
    log: MobLog
    attachments: Attachments
    closed: "asyncio.Future[MobpackError]"


class MemberHosts(Protocol):
    """The machines that members can be placed on. Methods raise MobpackError."""

    async def bind(self, descriptor: dict[str, Any]) -> dict[str, Any]: ...

    async def revoke(self, host_id: str) -> None: ...

    async def bound(self) -> list[dict[str, Any]]:
        """Each has at least `host_id` and `control_reachability`."""

    def route(self, local: SessionService, mob: ControllingMob) -> SessionService:
        """A service that sends each call to wherever its session lives."""

    async def history(
        self, log: MobLog, host_id: str, session_id: str, start: int, limit: int
    ) -> tuple[list[Message], int]:
        """A page of a placed session, for a reader that does not drive its mob."""

    async def erase(self, mob_ids: Sequence[str]) -> dict[str, str]:
        """Have the hosts erase what they hold of these mobs and their children.

        Returns each mob of which a host that is still bound may hold something, with that host.
        """

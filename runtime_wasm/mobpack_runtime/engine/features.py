"""How tools and services join a mob without the mob knowing them."""

from collections.abc import Callable, Sequence
from typing import Any

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.agent.tools import Tool


class Feature:
    """One instance serves one open mob. Override what you need."""

    # Its tools act on the whole mob, so they run beside it even for a member on another host.
    shared = False

    def wrap_sessions(self, sessions: SessionService) -> SessionService:
        return sessions

    async def start(self) -> None:
        """The mob is about to work: it was opened, resumed or reset."""

    async def tools(self, role: str) -> Sequence[Tool]:
        """Asked once for each role, when its first member is built. An error fails that spawn."""
        return ()

    def guidance(self, role: str) -> str:
        """Text for the end of the role's system prompt."""
        return ""

    async def turn_note(self, identity: str) -> str:
        """Text for the system prompt of the turn that this member is about to take."""
        return ""

    async def erase(self) -> None:
        """The mob is being destroyed. What lies under its own prefix goes by itself."""

    def keeps_mob_open(self) -> bool:
        """Whether there is work to come, though none is under way."""
        return False

    async def stop(self) -> None:
        """The mob has stopped working. This may come twice, or without `start`."""


# Gets the mob while it is being put together. Returns None if its team has no use for the feature.
FeatureFactory = Callable[[Any], Feature | None]

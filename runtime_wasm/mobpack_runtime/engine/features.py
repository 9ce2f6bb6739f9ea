"""How tools and services join a mob without the mob knowing them."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from mobpack_runtime.agent.tools import Tool

F = TypeVar("F", bound="Feature")


class Feature:
    """One instance serves one open mob. Override what you need."""

    # Its tools act on the whole mob, so they run beside it even for a member on another host.
    shared = False

    async def start(self) -> None:
        """The mob is about to work: it was opened, resumed or reset."""

    async def tools(self, role: str) -> Sequence[Tool]:
        """Asked once for each role, when its first member is built. An error fails that spawn."""
        return ()

    async def tool_for_step(self, name: str) -> Tool | None:
        """The pack's tool of this name, for a code step, if this feature has it."""
        return None

    def guidance(self, role: str) -> str:
        """Text for the end of the role's system prompt."""
        return ""

    async def turn_note(self, identity: str) -> str:
        """Text for the system prompt of the turn that this member is about to take."""
        return ""

    def keeps_mob_open(self) -> bool:
        """Whether there is work to come, though none is under way."""
        return False

    async def stop(self) -> None:
        """The mob has stopped working. This may come twice, or without `start`."""

    def detach(self) -> None:
        """The mob is about to close or be destroyed. Drop every timer; `stop` follows."""

    async def erase(self) -> None:
        """The mob is being destroyed. What lies under its own prefix goes by itself."""


class Features:
    """Those of one mob, in the order in which they were added."""

    def __init__(self) -> None:
        self._all: list[Feature] = []
        self.with_turn_notes: list[Feature] = []  # apart, so that a turn asks only these

    def __iter__(self) -> Iterator[Feature]:
        return iter(self._all)

    def add(self, feature: Feature) -> None:
        self._all.append(feature)
        if type(feature).turn_note is not Feature.turn_note:
            self.with_turn_notes.append(feature)

    def get(self, kind: type[F]) -> F:
        """Raises LookupError."""
        for feature in self._all:
            if isinstance(feature, kind):
                return feature
        raise LookupError(f"this mob has no {kind.__name__}")

"""What tools, services and runs get of their mob. The rest of the engine is closed to them."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from mobpack_runtime.engine.member_control import MemberControl
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.engine.live_mob import LiveMob

T = TypeVar("T")


class MobContext:
    """Nothing here commits unless it says so. `state` is for reading; only events change it."""

    def __init__(self, mob: "LiveMob") -> None:
        self._mob = mob
        self.id = mob.id
        self.team = mob.team
        self.setup = mob.setup
        self.limits = mob.budgets.default_limits  # of work that has none of its own
        self.parent: MobContext | None = mob.parent.context if mob.parent else None
        self.root: MobContext = self.parent.root if self.parent else self

        self.log = mob.log  # what is stored under its prefix is erased with the mob
        self.state = mob.log.state
        self.blobs = mob.blobs

        self.members = MemberControl(mob)
        self.budgets = mob.budgets
        self.people = mob.people
        self.approvals = mob.approvals
        self.questions = mob.questions
        self.family = mob.family
        self.features = mob.features
        self.sessions = mob.sessions
        self.spans = mob.turns.spans

    @property
    def is_open(self) -> bool:
        return not self._mob.closed.done()

    @property
    def is_working(self) -> bool:
        """Whether its members take turns."""
        return self._mob.lanes.active and self.state.status == "Running"

    def require_open(self) -> None:
        self._mob.require_open()

    def require_running(self, action: str) -> None:
        self._mob.require_running(action)

    def in_background(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """It ends with the mob."""
        return self._mob.background.start(work)

    async def until(self, awaitable: Awaitable[T], timeout: float | None, what: str) -> T:
        """Wait, but no longer than `timeout` or the mob stays open, and then commit."""
        return await self._mob.until(awaitable, timeout, what)

    def is_parked(self) -> bool:
        """Whether nothing in the whole family can go on without a person."""
        return self._mob.is_parked()

    def find(self, mob_id: str) -> "MobContext | None":
        """This mob, or one that descends from it."""
        found = self._mob.find(mob_id)
        return found.context if found else None

    async def create_child(self, team: Team, owner: str) -> "MobContext":
        return (await self._mob.create_child(team, owner)).context

    async def destroy(self) -> None:
        await self._mob.destroy()


class HasContext(Protocol):
    """A `Mob`, for the layers below it."""

    @property
    def context(self) -> MobContext: ...

"""What tools, services and runs get of their mob. The rest of the engine is closed to them."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.approvals import Approvals
from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.engine.content import Attachments
from mobpack_runtime.engine.family import Family
from mobpack_runtime.engine.features import Feature, Features
from mobpack_runtime.engine.member_control import MemberControl
from mobpack_runtime.engine.people import People
from mobpack_runtime.engine.questions import Questions
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.engine.turn_runner import TurnRunner
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.tasks import BackgroundTasks
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.engine.mob_files import MobFiles

T = TypeVar("T")

# Returns None if the mob's team has no use for the feature.
FeatureFactory = Callable[["MobContext"], Feature | None]


class _OpenMob(Protocol):
    """What a context is made from."""

    id: str
    team: Team
    setup: MobSetup
    feature_factories: Sequence[FeatureFactory]
    log: MobLog
    blobs: BlobStore
    attachments: Attachments
    closed: "asyncio.Future[MobpackError]"
    background: BackgroundTasks
    members: MemberControl
    budgets: Budgets
    people: People
    approvals: Approvals
    questions: Questions
    family: Family
    features: Features
    sessions: SessionService
    turns: TurnRunner
    context: "MobContext"

    @property
    def files(self) -> "MobFiles": ...

    def require_open(self) -> None: ...

    def require_running(self, action: str) -> None: ...

    def is_parked(self) -> bool: ...

    def find(self, mob_id: str) -> Self | None: ...

    async def until(self, awaitable: Awaitable[T], timeout: float | None, what: str) -> T: ...

    async def create_child(self, team: Team, owner: str) -> Self: ...

    async def destroy(self) -> None: ...


class MobContext:
    """Nothing here commits unless it says so. `state` is for reading; only events change it."""

    def __init__(self, mob: _OpenMob, parent: "MobContext | None") -> None:
        self._mob = mob
        self.id = mob.id
        self.team = mob.team
        self.setup = mob.setup
        self.limits = mob.budgets.default_limits  # of work that has none of its own
        self.parent = parent
        self.root: MobContext = parent.root if parent else self

        self.log = mob.log  # what is stored under its prefix is erased with the mob
        self.state = mob.log.state
        self.blobs = mob.blobs
        self.attachments = mob.attachments

        self.members = mob.members
        self.budgets = mob.budgets
        self.people = mob.people
        self.approvals = mob.approvals
        self.questions = mob.questions
        self.family = mob.family
        self.features = mob.features
        self.feature_factories = mob.feature_factories
        self.sessions = mob.sessions
        self.spans = mob.turns.spans

    @property
    def files(self) -> "MobFiles":
        return self._mob.files

    @property
    def is_open(self) -> bool:
        return not self._mob.closed.done()

    @property
    def is_working(self) -> bool:
        """Whether its members take turns."""
        return self.members.take_turns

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

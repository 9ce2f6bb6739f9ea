"""The runtime: one store, the mobs that this process drives in it, and the runs of all."""

import re
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Self

from msgspec import structs

from mobpack_runtime import services
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.cancel_requests import CancelRequests
from mobpack_runtime.engine.context import FeatureFactory
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.open_mobs import OpenMobs, no_such_mob
from mobpack_runtime.engine.sessions import MemberHosts
from mobpack_runtime.engine.setup import MobOptions, MobSetup
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.view import MobView
from mobpack_runtime.pack import KeptPacks
from mobpack_runtime.ports import Clock, Store, Tracer
from mobpack_runtime.providers.model import Model
from mobpack_runtime.runs.mob_runs import MobRuns
from mobpack_runtime.runs.service import RunService
from mobpack_runtime.state.events import PayerSet
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.state.ids import id_for
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.store.journal import Journal, storable
from mobpack_runtime.team import Team, describe_team
from mobpack_runtime.tools import builtins
from mobpack_runtime.tools.delegation import MobTools
from mobpack_runtime.tools.flows import FlowTools
from mobpack_runtime.tools.peers import PeerTools

if TYPE_CHECKING:
    from mobpack_runtime.engine.followers import Followers
    from mobpack_runtime.engine.grants.budget import GrantBudget
    from mobpack_runtime.files.service import FileService
    from mobpack_runtime.files.uploads import Uploads
    from mobpack_runtime.runs.file_outputs import RunOutputs
    from mobpack_runtime.runs.removal import Removal

_OWN_FEATURES: tuple[FeatureFactory, ...] = (
    MobRuns,
    PeerTools,
    MobTools,
    FlowTools,
    *builtins.FEATURES,
    *services.FEATURES,
)


def _files_in_store(store: Store) -> "FileService":
    from mobpack_runtime.files.service import FileService

    return FileService(store)


class Runtime:
    """Methods raise MobpackError. Close it, or use it in `async with`."""

    def __init__(
        self,
        *,
        store: Store,
        model: Model,
        kept_packs: KeptPacks | None = None,
        clock: Clock = time.time,
        tools: Sequence[Tool] = (),
        features: Sequence[FeatureFactory] = (),
        grants: Collection[str] = (),
        stored_grants: Callable[[Team], Collection[str]] = lambda team: (),
        options: MobOptions | None = None,
        hooks: Hooks | None = None,
        blobs: BlobStore | None = None,
        tracer: Tracer | None = None,
        hosts: MemberHosts | None = None,
        files: Callable[[Store], "FileService"] = _files_in_store,
    ) -> None:
        options = options or MobOptions()
        storable(options.limits, Limits, "limits")
        setup = MobSetup(
            model=model,
            clock=clock,
            options=options,
            hooks=hooks or Hooks(),
            tools=tools,
            grants=grants,
            blobs=blobs,
            tracer=tracer,
            hosts=hosts,
            cancel_requests=CancelRequests(store),
            files=self._file_service,
        )
        self._make_files = files
        self._files: FileService | None = None
        self._mobs = OpenMobs(store, setup, (*_OWN_FEATURES, *features), kept_packs, stored_grants)
        self._followers: Followers | None = None
        self.store = store
        self.runs = RunService(self._mobs)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stop driving every mob. Unfinished runs stay in the store, to be resumed."""
        try:
            await self._mobs.close()
        finally:
            if self._files is not None:
                await self._files.uploads.close()
        if self._followers is not None:
            await self._followers.close()
        if self.setup.tracer is not None:
            self.setup.tracer.flush()

    @property
    def setup(self) -> MobSetup:
        return self._mobs.setup

    @property
    def removal(self) -> "Removal":
        """Removes runs and mobs."""
        from mobpack_runtime.runs.removal import Removal

        return Removal(self._mobs)

    def _file_service(self) -> "FileService":
        self._files = self._files or self._make_files(self.store)
        return self._files

    @property
    def uploads(self) -> "Uploads":
        """Files that are stored ahead of their run."""
        return self._file_service().uploads

    async def grant_budget(self, mob_id: str, principal: str) -> "GrantBudget":
        """What the holder of a grant on that mob owns and has spent."""
        return await self._mobs.grant_budget(PayerSet(mob_id, principal))

    def set_options(self, options: MobOptions) -> None:
        """For the mobs that are opened from here on."""
        self._mobs.setup = structs.replace(self.setup, options=options)

    async def journal(self) -> Journal:
        """For what is stored beside the mobs. Raises StoreError if the store is too new."""
        return await self._mobs.journal()

    def check_team(self, team: Team) -> None:
        """Raises InputError for what cannot run, and RefusedError for what may not."""
        self._mobs.check_team(team)

    async def open_mob(self, team: Team, name: str | None = None) -> Mob:
        """Create a mob, or open the stored one of that name and carry on with its work."""
        live = await self._mobs.open(id_for(name), team)
        self._mobs.keep_open(live)
        await live.log.journal.sync()
        return Mob(live)

    async def mob(self, mob_id: str, *, guarded: bool = False) -> Mob:
        """Drive a stored mob, with the pack that it was last run with. Trust is checked again.

        If `guarded`, a model that cannot be reached leaves its unfinished runs resumable.
        """
        if live := self._mobs.find(mob_id):
            return Mob(live)
        live = await self._mobs.open(mob_id, guarded=guarded)
        await live.log.journal.sync()
        return Mob(live)

    async def look_at(self, mob_id: str) -> MobView:
        """A mob to read, whoever drives it."""
        if live := self._mobs.find(mob_id):
            return MobView(live.log, self.setup, live)
        log = await self._mobs.read_log(mob_id)
        if log.state.status in ("Creating", "Destroyed"):
            raise no_such_mob(mob_id)
        return MobView(log, self.setup)

    async def open_files(self, mob_id: str) -> "RunOutputs":
        """What a mob's members have written outside any run, to be read by name."""
        from mobpack_runtime.runs.file_outputs import RunOutputs

        return await RunOutputs.of_mob(self._mobs, mob_id)

    async def subscribe(self, mob_id: str, after: int | None = None) -> Subscription:
        """A mob's events, whoever drives it. Live activity comes while this process does."""
        if live := self._mobs.find(mob_id):
            return live.feed.subscribe(after)
        if self._followers is None:
            from mobpack_runtime.engine.followers import Followers

            self._followers = Followers(self._mobs)
        return await self._followers.subscribe(mob_id, after)

    async def describe(self, mob_id: str) -> dict[str, Any]:
        """A mob's team, whoever drives it. Trust in a kept pack is checked again."""
        if live := self._mobs.find(mob_id):
            return describe_team(live.team)
        team = await self._mobs.stored_team((await self.look_at(mob_id)).log)
        if team.pack is not None:
            team.pack.close()
        return describe_team(team)

    def find(self, mob_id: str) -> Mob | None:
        """The mob, if this process drives it."""
        live = self._mobs.find(mob_id)
        return Mob(live) if live else None

    async def is_driven(self, mob_id: str) -> bool:
        """Whether any process drives the mob."""
        return await self._mobs.is_driven(mob_id)

    def open_mobs(self) -> list[Mob]:
        """Those that this process drives, without the mobs that their agents created."""
        return [Mob(live) for live in self._mobs.roots()]

    async def release_if_idle(self, mob_id: str) -> None:
        """Close a mob that has no work, reader or schedule, so that another process can have it."""
        live = self._mobs.find(mob_id)
        if live is not None and live.is_quiet() and not live.is_wanted():
            await live.close()

    async def wait_idle(self) -> None:
        """Wait until no open mob has work that can go on, and until all that it did is stored."""
        while busy := [live for live in self._mobs.roots() if live.is_working()]:
            await busy[0].wait_idle()
        await (await self.journal()).sync()


def default_mob_name(team: Team) -> str:
    return re.sub(r"^\W|[^\w.-]", "_", team.definition.id)[:64] or "mob"

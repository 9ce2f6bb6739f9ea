"""One served pack: its mob, what its clients may reach, and the runs that nobody else drives."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from mobpack.server.holders import Holder
from mobpack.server.turnstile import Turnstile
from mobpack_runtime.engine.pack_identity import stored_identity
from mobpack_runtime.engine.stored_teams import members_of_lost_roles
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.services import scheduled_mobs
from mobpack_runtime.state.ids import is_unnamed, root_id
from mobpack_runtime.state.marks import DEFINED_PREFIX
from mobpack_runtime.state.summaries import RunSummary
from mobpack_runtime.team import Team

_MEMBERS_NAMED = 5


class DrainingError(MobpackError):
    code = "draining"

    def __init__(self) -> None:
        super().__init__("the server is stopping; try again once it is back")


class Service:
    """The run store is the user's, so it also holds other packs' mobs. Those stay out of reach."""

    def __init__(
        self,
        runtime: Runtime,
        team: Team,
        mob_id: str,
        say: Callable[[str], None],
        explain: Callable[[MobpackError], str] = str,
    ) -> None:
        self.runtime = runtime
        self.team = team
        self.mob_id = mob_id
        self.say = say
        self.explain = explain
        self.draining = False
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.kept = {mob_id}  # and the mobs that its clients have created
        self.calls_under_way = 0
        self.releasing = asyncio.Lock()
        self.starts = Turnstile(limits.STARTS_IN_A_PASS)
        self.grant_watchers: list[Callable[[], Awaitable[None]]] = []
        self._holders: dict[str, Holder] = {}
        self._mob: Mob | None = None
        self._results_awaited = 0
        self._all_answered = asyncio.Event()
        self._all_answered.set()
        self._is_own: dict[str, bool] = {}  # of mobs without a name, whose pack stays the same
        self._given_up: set[str] = set()
        self._delayed: set[str] = set()

    @property
    def is_open(self) -> bool:
        return self._mob is not None and not self._mob.closed

    async def open_mob(self) -> None:
        """A run that an earlier version began there ends on that version. Raises MobpackError."""
        mob = self._mob
        if mob and self.is_open and (mob.team is self.team or mob.context.family.has_work()):
            return
        try:
            self._mob = await self.runtime.open_mob(self.team, self.mob_id)
        except MobError as error:
            if error.code != "team_mismatch" or await self.has_clash():
                raise
            self._mob = await self.runtime.mob(self.mob_id)
            if not self._mob.context.state.runs:
                raise
        else:
            self._warn_of_lost_roles(self._mob)

    def _warn_of_lost_roles(self, mob: Mob) -> None:
        for role, members in members_of_lost_roles(mob.context.state, self.team).items():
            named = ", ".join(members[:_MEMBERS_NAMED])
            if len(members) > _MEMBERS_NAMED:
                named += f" and {len(members) - _MEMBERS_NAMED} more"
            problem = MobError(
                f"the role '{role}' is gone. Its members ({named}) keep their history, but "
                "take no work",
                case="role_is_gone",
                role=role,
            )
            self.say(f"warning: {self.explain(problem)}")

    async def holder(self, principal: str) -> Holder:
        """The same for every token that the principal has had. Raises StoreError."""
        if principal not in self._holders:
            budget = await self.runtime.grant_budget(self.mob_id, principal)
            self._holders.setdefault(principal, Holder(self.runtime, budget))
        return self._holders[principal]

    async def grants_changed(self) -> None:
        for watcher in self.grant_watchers:
            await watcher()

    async def has_clash(self) -> bool:
        """Whether another pack's mob has the name of the one to serve."""
        identity = await stored_identity(self.runtime.store, self.mob_id)
        return identity is not None and not identity.is_of(self.team)

    async def reaches(self, mob_id: str, *, owner: bool, run: RunSummary | None = None) -> bool:
        """A grant covers the server's mob and the runs with fresh members, but no other name."""
        root = root_id(mob_id)
        if root == self.mob_id:
            return self.is_open or not await self.has_clash()
        if "/" in root or not (owner or is_unnamed(root)):
            return False
        if await self._is_of_this_pack(root, run if root == mob_id else None):
            return True
        return owner and await self.runtime.store.get(DEFINED_PREFIX + root) is not None

    async def _is_of_this_pack(self, root: str, run: RunSummary | None) -> bool:
        pack = self.team.pack
        if run is not None and run.name != self.team.definition.id:
            return False
        if run is not None and is_unnamed(root) and pack and run.digest == pack.digest:
            return True  # which spares a long list a read for each run
        if root in self._is_own:
            return self._is_own[root]
        identity = await stored_identity(self.runtime.store, root)
        if identity is None:
            return False
        is_own = identity.is_of(self.team)
        if is_unnamed(root):
            self._is_own[root] = is_own
        return is_own

    async def watch(self) -> None:
        """Keep the mob open, and carry on with every interrupted run of the pack."""
        complaint = ""
        while not self.draining:
            began = time.process_time()
            try:
                await self._release_named_mobs()
                await self._adopt_runs()
                await self.open_mob()
                await self._open_scheduled_mobs()
            except MobpackError as error:
                if str(error) != complaint:
                    complaint = str(error)
                    self.say(f"warning: {self.explain(error)}")
            spent = time.process_time() - began
            await asyncio.sleep(
                min(max(limits.WATCH_SECONDS, spent / limits.WATCH_SHARE), limits.WATCH_MAX_SECONDS)
            )

    async def _adopt_runs(self) -> None:
        for run in reversed(await self.runtime.runs.summaries(only_unfinished=True)):
            if run.status != "interrupted" or run.run_id in self._given_up or self.draining:
                continue
            if await self.reaches(run.mob_id, owner=True, run=run):
                await self._adopt(root_id(run.mob_id), run.run_id, f"run {run.run_id}")

    async def _open_scheduled_mobs(self) -> None:
        """A schedule fires only while its mob is open."""
        known = self._given_up | {mob.id for mob in self.runtime.open_mobs()}
        for root in {root_id(name) for name in await scheduled_mobs(self.runtime.store)}:
            if root not in known and await self.reaches(root, owner=True):
                await self._adopt(root, root, f"the schedules of mob {root}")

    async def _adopt(self, root: str, key: str, what: str) -> None:
        try:
            await self.runtime.mob(root)
        except StoreError as error:  # a full or busy store may take it next time
            if key not in self._delayed:
                self._delayed.add(key)
                self.say(f"warning: cannot carry on with {what} yet: {error}")
        except MobpackError as error:
            if error.code != "mob_busy":  # then a terminal has it, for now
                self._given_up.add(key)
                self.say(f"warning: cannot carry on with {what}: {self.explain(error)}")
        else:
            self._delayed.discard(key)
            self.say(f"Carrying on with {what}")

    async def _release_named_mobs(self) -> None:
        """An open mob is locked, and a terminal may want one of these back."""
        for mob in self.runtime.open_mobs():
            if not is_unnamed(mob.id):
                await self.release_if_spare(mob.id)

    async def release_if_spare(self, mob_id: str) -> None:
        if mob_id not in self.kept:
            async with self.releasing:
                if not self.calls_under_way:
                    await self.runtime.release_if_idle(mob_id)

    def count_awaited_results(self, change: int) -> None:
        self._results_awaited += change
        if self._results_awaited:
            self._all_answered.clear()
        else:
            self._all_answered.set()

    async def drain(self, seconds: float) -> None:
        """Take no new work, and let what is under way end. The rest resumes at the next start."""
        self.draining = True
        with suppress(TimeoutError, StoreError):
            async with asyncio.timeout(seconds):
                await self.runtime.wait_idle()
                async with asyncio.timeout(limits.LAST_ANSWERS_SECONDS):  # a parked run has none
                    await self._all_answered.wait()
        await asyncio.sleep(2 * limits.COALESCE_SECONDS)  # for the last answers and events

"""A client's connection to a served pack. Here alone is it decided what a client may reach.

The owner reaches all that belongs to the pack. A grant reaches the served mob and the runs with
fresh members. A guest reaches only the mobs that were made for its own runs.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from mobpack.server.holders import Holder
from mobpack.server.service import DrainingError, Service
from mobpack_runtime.errors import MobError, RefusedError, StoreError
from mobpack_runtime.files.sources import NewFile, Upload
from mobpack_runtime.files.uploads import no_such_upload
from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.packs import Served
from mobpack_runtime.rpc.table import Method, Params, Scope, Subject, Surface
from mobpack_runtime.state.summaries import RunSummary, no_such_run, stored_summary
from mobpack_runtime.store.journal import encode


class ServedConnection(Connection):
    def __init__(
        self, service: Service, surface: Surface, scopes: Collection[Scope] | None = None
    ) -> None:
        super().__init__(service.runtime, service.team, surface, scopes)
        self._service = service
        self.served_mob = service.mob_id
        self._holder: Holder | None = None

    def act_for(self, holder: Holder) -> None:
        self._holder = holder
        self.grant_budget = holder.budget
        self.principal = holder.budget.payer.principal

    async def perform(self, method: Method, params: Params) -> object:
        self._check_open(method)
        if self.scopes is not None and names_a_model(params):
            raise RefusedError("only the owner may choose a model", code="owner_only")
        if self._holder is not None and self._holder.is_limited:
            await self._holder.calls.pass_through()
        mob_id = await self._check_reach(method.acts_on, params)
        async with self._within_limits(method, params, mob_id):
            result = await self._handle(method, params)
        if method.scope == "admin_grants":
            await self._service.grants_changed()
        return await self._as_served(method.acts_on, result)

    def _check_open(self, method: Method) -> None:
        service = self._service
        is_new_work = method.scope == "send_command" and not method.waits
        if service.stopped.done() or (service.draining and is_new_work):
            raise DrainingError

    async def _handle(self, method: Method, params: Params) -> object:
        service = self._service
        if method.acts_on == "new_run":
            await service.starts.pass_through()
        self._check_open(method)  # again, since it may have waited its turn
        if service.releasing.locked():  # a mob that is half closed can be neither used nor opened
            async with service.releasing:
                pass
        service.calls_under_way += not method.waits
        service.count_awaited_results(method.awaits_work)
        try:
            return await method.handler(self, params)
        finally:
            service.calls_under_way -= not method.waits
            service.count_awaited_results(-method.awaits_work)

    # Reach

    async def reaches(self, mob_id: str, run: RunSummary | None = None) -> bool:
        if self.is_guest:
            return self._holder is not None and self._holder.budget.owns(mob_id)
        return await self._service.reaches(mob_id, owner=self.scopes is None, run=run)

    async def _check_reach(self, subject: Subject, params: Any) -> str | None:
        """What is out of reach is said not to exist. Returns the one mob that is acted on, if any.

        Raises MobpackError.
        """
        mob_id: str | None = None
        match subject:
            case "mob":
                mob_id = params.mob_id
                if not await self.reaches(params.mob_id):
                    raise MobError(f"there is no mob {params.mob_id[:80]!a}", code="mob_not_found")
            case "run":
                mob_id = (await self._reached_run(params.run_id)).mob_id
            case "runs" if self.is_guest:  # others may name a damaged run, which takes a search
                for run_id in params.run_ids:
                    await self._reached_run(run_id)
            case "new_mob":
                self._check_name(params.name)
            case "new_run":
                mob_id = params.mob
                self._check_name(mob_id)
        return mob_id

    async def _reached_run(self, run_id: str) -> RunSummary:
        try:
            run = await stored_summary(self.runtime.store, run_id)
        except StoreError as error:
            if self.is_guest and error.code == "store_damaged":
                raise no_such_run(run_id) from None
            raise
        if not await self.reaches(run.mob_id, run):
            raise no_such_run(run_id)
        return run

    def _check_name(self, name: str | None) -> None:
        if name is None or self.scopes is None:
            return
        if self.is_guest or name != self._service.mob_id:
            raise RefusedError("only the owner may name a mob", code="owner_only")

    async def _as_served(self, subject: Subject, result: Any) -> object:
        match subject:
            case "new_mob":
                self._service.kept.add(result.mob_id)
            case "pack":
                for profile in result.profiles.values():
                    profile.model = self.runtime.setup.options.model or profile.model
                if not self.is_guest:
                    result.served = Served(self._service.mob_id)
            case "run_list":
                result.runs = [r for r in result.runs if await self.reaches(r.mob_id, r)]
            case "mob_list":
                result.mobs = [mob for mob in result.mobs if await self.reaches(mob.mob_id)]
        return result

    async def add_upload(self, file: NewFile) -> Upload:
        if self._holder is not None and self._holder.is_limited:
            return await self._holder.add_upload(file)
        return await super().add_upload(file)

    def get_upload(self, upload_id: str) -> Upload:
        holder = self._holder
        if holder is not None and holder.is_limited and not holder.has_upload(upload_id):
            raise no_such_upload(upload_id)
        return super().get_upload(upload_id)

    # A grant's limits

    @asynccontextmanager
    async def _within_limits(
        self, method: Method, params: Params, mob_id: str | None
    ) -> AsyncIterator[None]:
        holder = self._holder
        if holder is None or not holder.is_limited:
            yield
            return
        is_own = mob_id is None or holder.budget.owns(mob_id)
        if method.scope == "send_command" and not (method.is_for_guests and is_own):
            raise RefusedError(
                "a grant with limits can only start runs with fresh members, and go on with "
                "those; nothing else would count towards its limits",
                code="outside_budget",
            )
        if method.gives_work:
            size = len(encode(params))
            async with holder.admitting(mob_id, size):
                yield
                if method.acts_on == "mob" and mob_id is not None:
                    await holder.count_message(mob_id, size)
            return
        is_removal = method.scope == "retire"
        async with holder.removing if is_removal else nullcontext():
            yield
            if is_removal:
                await holder.budget.forget_removed()


def names_a_model(params: object) -> bool:
    """Itself, or in the spec of a member."""
    parts = [params, getattr(params, "spec", None), *getattr(params, "specs", ())]
    return any(getattr(part, "model", None) is not None for part in parts)

"""A client's connection to a served pack, which reaches only what belongs to that pack."""

from collections.abc import Collection
from typing import Any

from mobpack.server.service import DrainingError, Service
from mobpack_runtime.errors import InputError, MobError, RefusedError
from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.packs import Served
from mobpack_runtime.rpc.table import Method, Params, Scope, Subject, Surface
from mobpack_runtime.state.summaries import RunSummary, stored_summary


class ServedConnection(Connection):
    def __init__(
        self, service: Service, surface: Surface, scopes: Collection[Scope] | None = None
    ) -> None:
        super().__init__(service.runtime, service.team, surface, scopes)
        self._service = service
        self.served_mob = service.mob_id

    async def perform(self, method: Method, params: Params) -> object:
        service = self._service
        is_new_work = method.scope == "send_command" and not method.waits
        if service.stopped.done() or (service.draining and is_new_work):
            raise DrainingError
        await self._check_reach(method.acts_on, params)
        if service.releasing.locked():  # a mob that is half closed can be neither used nor opened
            async with service.releasing:
                pass
        service.calls_under_way += not method.waits
        service.count_awaited_results(method.awaits_work)
        try:
            result = await method.handler(self, params)
        finally:
            service.calls_under_way -= not method.waits
            service.count_awaited_results(-method.awaits_work)
        return await self._as_served(method.acts_on, result)

    async def _check_reach(self, subject: Subject, params: Any) -> None:
        """Raises MobpackError. What is out of reach is said not to exist."""
        match subject:
            case "mob":
                mob_id = params.mob_id
                if not await self.reaches(mob_id):
                    raise MobError(f"there is no mob {mob_id[:80]!a}", code="mob_not_found")
            case "run":
                run = await stored_summary(self.runtime.store, params.run_id)
                if not await self.reaches(run.mob_id, run):
                    missing = f"there is no run {params.run_id!a}"
                    raise InputError(missing, code="run_not_found")
            case "new_mob":
                self._check_name(params.name)
            case "new_run":
                self._check_name(params.mob)

    async def _as_served(self, subject: Subject, result: Any) -> object:
        match subject:
            case "new_mob":
                self._service.kept.add(result.mob_id)
            case "pack":
                result.served = Served(self._service.mob_id)
            case "run_list":
                result.runs = [r for r in result.runs if await self.reaches(r.mob_id, r)]
            case "mob_list":
                result.mobs = [mob for mob in result.mobs if await self.reaches(mob.mob_id)]
        return result

    async def reaches(self, mob_id: str, run: RunSummary | None = None) -> bool:
        if self.is_guest:
            return False
        return await self._service.reaches(mob_id, owner=self.scopes is None, run=run)

    def _check_name(self, name: str | None) -> None:
        if self.scopes is not None and name not in (None, self._service.mob_id):
            raise RefusedError("only the owner may name a mob", code="owner_only")

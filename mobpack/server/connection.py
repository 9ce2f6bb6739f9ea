"""A client's connection to a served pack, which reaches only what belongs to that pack."""

from collections.abc import Collection
from typing import Any

from mobpack.server.service import DrainingError, Service
from mobpack_runtime.errors import InputError, MobError, RefusedError
from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.table import Method, Params, Scope, Surface
from mobpack_runtime.state.summaries import stored_summary

_RESULT_WAITS = ("run/wait", "mob/wait_work")


class ServedConnection(Connection):
    def __init__(
        self, service: Service, surface: Surface, scopes: Collection[Scope] | None = None
    ) -> None:
        super().__init__(service.runtime, service.team, surface, scopes)
        self._service = service

    async def perform(self, method: Method, params: Params) -> object:
        service, name = self._service, method.name
        new_work = method.scope == "send_command" and not method.waits
        if service.stopped.done() or (service.draining and new_work):
            raise DrainingError
        if (mob_id := getattr(params, "mob_id", None)) is not None:
            if mob_id != service.mob_id and not await self._reaches(mob_id):
                raise MobError(f"there is no mob {mob_id[:80]!a}", code="mob_not_found")
        elif name in ("run/start", "mob/create", "mob/define"):
            await self._check_new_mob(name, getattr(params, "mob", getattr(params, "name", None)))
        elif (run_id := getattr(params, "run_id", None)) is not None:
            run = await stored_summary(self.runtime.store, run_id)
            if not await self._reaches(run.mob_id, run.name):
                raise InputError(f"there is no run {run_id!a}; list the runs", code="run_not_found")
        if service.releasing.locked():  # a mob that is half closed can be neither used nor opened
            async with service.releasing:
                pass
        service.calls_under_way += not method.waits
        service.results_awaited += name in _RESULT_WAITS
        try:
            result: Any = await method.handler(self, params)
        finally:
            service.calls_under_way -= not method.waits
            service.results_awaited -= name in _RESULT_WAITS
        if name in ("mob/create", "mob/define"):
            service.kept.add(result["mob_id"])
        elif name == "pack/info":
            return result | {"served": {"mob_id": service.mob_id}}
        elif name == "run/list":
            runs = result["runs"]
            return {"runs": [run for run in runs if await self._reaches(run.mob_id, run.name)]}
        elif name == "mob/list":
            return {"mobs": [mob for mob in result["mobs"] if await self._reaches(mob["mob_id"])]}
        return result

    async def _reaches(self, mob_id: str, team: str | None = None) -> bool:
        return await self._service.reaches(mob_id, owner=self.scopes is None, team=team)

    async def _check_new_mob(self, method: str, name: str | None) -> None:
        another = name not in (None, self._service.mob_id)
        if self.scopes is not None and (another or method == "mob/define"):
            raise RefusedError("only the owner may name or define a mob", code="owner_only")

"""The model of a runtime on CPython: the providers, and the models that run on this machine."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from mobpack.platform.endpoints import endpoints_from_environment
from mobpack.platform.http import HttpClient
from mobpack_runtime.model_router import ModelRouter
from mobpack_runtime.providers.model import Model, ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.models import is_local
from mobpack_runtime.team.definition.types import ProviderParams

if TYPE_CHECKING:
    from mobpack.local.models import LocalModels
    from mobpack_runtime.prices.table import PriceTable


async def _read_prices() -> "PriceTable":
    from mobpack.prices.cache import read_table

    return await read_table()


class AllModels:
    def __init__(self, local_models: Collection[str] | None) -> None:
        self._http = HttpClient()
        self._providers = ModelRouter(self._http, endpoints_from_environment(), _read_prices)
        self._offered = local_models
        self._local: LocalModels | None = None

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._server_of(model).check(model, params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        return await self._server_of(request.model).complete(request, on_delta)

    async def close(self) -> None:
        if self._local is not None:
            await self._local.close()
        await self._http.close()

    def _server_of(self, model: str) -> Model:
        if not is_local(model):
            return self._providers
        if self._local is None:
            from mobpack.local.models import LocalModels

            self._local = LocalModels(self._http, self._offered)
        return self._local


async def fetch_weights(team: Team, override: str | None) -> None:
    """Download before a run starts, so that the wait counts towards none of its limits."""
    for model in set(filter(is_local, [override] if override else team.models.values())):
        from mobpack.local.models import fetch

        await fetch(model)


def id_to_store(model: str | None) -> str | None:
    """An id that means the same in any working directory. Raises InputError."""
    if model is None or not is_local(model):
        return model
    from mobpack.local.names import anchored

    return anchored(model)

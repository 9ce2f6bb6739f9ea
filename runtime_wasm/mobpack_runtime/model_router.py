"""The `Model` that serves every id, by handing each call to its provider."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from mobpack_runtime.ports import Http
from mobpack_runtime.providers.catalog import PROVIDERS, REHEARSAL, Endpoint, split_model
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.types import ProviderParams

if TYPE_CHECKING:
    from mobpack_runtime.prices.pricing import Pricing, ReadTable
    from mobpack_runtime.providers.client import ProviderClient

__all__ = ["Endpoint", "ModelRouter"]


class ModelRouter:
    """`endpoints` is read at each call, so it may be replaced. The caller closes `http`."""

    def __init__(
        self, http: Http, endpoints: Mapping[str, Endpoint], prices: "ReadTable | None" = None
    ) -> None:
        self.endpoints = endpoints
        self._http = http
        self._prices = prices
        self._pricing: Pricing | None = None
        self._clients: dict[str, ProviderClient] = {}

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        """Raises InputError for an unknown provider, a missing key, a bad URL or setting."""
        if model != REHEARSAL:
            provider, name = split_model(model)
            client = self._client(provider)
            if params is not None and params.provider_tag:
                client.check(provider, name, ModelRequest(model=model, messages=(), params=params))

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """Raises ModelError, or InputError as `check` does."""
        if request.model == REHEARSAL:
            from mobpack_runtime.offline.rehearsal import rehearse

            return rehearse(request, on_delta)
        provider, name = split_model(request.model)
        client = self._client(provider)
        call = partial(client.complete, provider, name, request, on_delta)
        if self._prices is None:
            return await call()
        if self._pricing is None:
            try:
                from mobpack_runtime.prices.pricing import Pricing
            except ImportError:  # a page could not fetch it, which need not stop a run
                if request.needs_price:
                    raise
                return await call()
            self._pricing = Pricing(self._prices)
        return await self._pricing.priced(request, client.base_url, call)

    def _client(self, name: str) -> "ProviderClient":
        provider = PROVIDERS[name]
        account = name if name in self.endpoints else provider.account
        endpoint = self.endpoints.get(account) or Endpoint()
        client = self._clients.get(account)
        if client is None or client.endpoint != endpoint:
            from mobpack_runtime.providers.client import ProviderClient

            client = ProviderClient(self._http, provider, endpoint)
            self._clients[account] = client
        return client

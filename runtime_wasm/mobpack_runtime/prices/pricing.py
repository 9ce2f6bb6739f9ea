"""Putting its cost on each reply of a provider."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from msgspec import structs

from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Usage
from mobpack_runtime.prices.table import FREE, UNKNOWN, PriceTable, Tariff
from mobpack_runtime.providers.catalog import PROVIDERS, split_model
from mobpack_runtime.providers.model import UNKNOWN_PRICE, ModelReply, ModelRequest

ReadTable = Callable[[], Awaitable[PriceTable]]

_SELLERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google"}  # by account
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


class Pricing:
    def __init__(self, read_table: ReadTable) -> None:
        self._read_table = read_table
        self._tariffs: dict[tuple[str, str], asyncio.Task[Tariff]] = {}

    async def priced(
        self, request: ModelRequest, url: str, call: Callable[[], Awaitable[ModelReply]]
    ) -> ModelReply:
        """The table is read while the first call is under way. Raises ModelError."""
        key = (request.model, url)
        finding = self._tariffs.get(key)
        if finding is None:
            finding = self._tariffs[key] = asyncio.create_task(self._find(request.model, url))
        moment = time.time()
        if request.needs_price and (await asyncio.shield(finding)).cost(Usage(), moment) is None:
            raise ModelError(
                f"no price is known for {request.model}, so the limit max_cost_usd cannot be "
                "kept; choose another model, or set that limit to null",
                code=UNKNOWN_PRICE,
            )
        reply = await call()
        tariff = await asyncio.shield(finding)
        reply.usage = structs.replace(reply.usage, cost_usd=tariff.cost(reply.usage, moment))
        return reply

    async def _find(self, model: str, url: str) -> Tariff:
        provider, name = split_model(model)
        account = PROVIDERS[provider].account
        if account == "ollama":  # which passes calls to its cloud models on, for a subscription
            is_here = urlsplit(url).hostname in _THIS_MACHINE and not name.endswith("cloud")
            return FREE if is_here else UNKNOWN
        table = await self._read_table()
        is_own_url = url == PROVIDERS[provider].base_url
        # An address that the table lacks is taken for a gateway, which passes the list price on.
        seller = None if is_own_url else table.seller_at(url)
        return table.tariff(seller or _SELLERS[account], name)

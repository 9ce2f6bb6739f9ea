"""The model of a site: the providers, a function of the page, or the author's recording."""

import os
from collections.abc import Collection
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING

import js
from msgspec import UNSET, Struct, UnsetType
from pyodide.ffi import JsException

from mobpack_runtime.browser.addresses import Address, AddressBook, Addresses, Keyring
from mobpack_runtime.browser.page_calls import PageCalls, ask_page
from mobpack_runtime.browser.site_file import SiteFile
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.model_router import Endpoint, ModelRouter
from mobpack_runtime.ports import Http
from mobpack_runtime.providers.catalog import PROVIDERS, REHEARSAL, split_model
from mobpack_runtime.providers.model import Model, ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.models import LOCAL, is_local
from mobpack_runtime.team.definition.types import ProviderParams

if TYPE_CHECKING:
    from mobpack_runtime.browser.local_model import ModelInPage
    from mobpack_runtime.prices.table import PriceTable

PAGE = "page"
REPLAY = "replay"

# Those of the mob that the present call is about, since `Model.check` is not told the mob.
checked_addresses: ContextVar[Addresses | None] = ContextVar("checked_addresses", default=None)


class _Provider(Struct, rename="camel", forbid_unknown_fields=True):
    base_url: str | None = None
    api_key: str | None = None


class Settings(Struct, rename="camel"):
    providers: dict[str, _Provider] | UnsetType = UNSET
    model: str | UnsetType | None = UNSET
    replay: bool | UnsetType = UNSET
    has_function: bool = False


async def _read_prices() -> "PriceTable":
    from mobpack_prices import TABLE  # type: ignore[import-not-found]  # `web build` writes it

    from mobpack_runtime.prices.table import PriceTable

    return PriceTable(TABLE)


class SiteModel:
    def __init__(
        self, site: SiteFile, *, root: str, http: Http, page: PageCalls, book: AddressBook
    ) -> None:
        self._site = site
        self._root = root
        self._http = http
        self._page = page
        self._book = book
        proxied: dict[str, Endpoint] = {}
        if site.proxy is not None:
            for name in site.proxy.providers:
                proxied[name] = Endpoint(base_url=f"{root}_proxy/{name}", api_key=site.proxy.token)
        self.keyring = Keyring(proxied)
        self._routers: dict[tuple[str, str], ModelRouter] = {}  # by account and URL
        self._replays: dict[str, Model] = {}
        self._chosen = LOCAL if site.model else None
        self._replaying = False
        self._has_function = False

    def configure(self, settings: Settings) -> None:
        """Raises InputError, having changed nothing."""
        if settings.replay is True:
            self.check(REPLAY)
        if settings.providers is not UNSET:
            if unknown := settings.providers.keys() - PROVIDERS.keys():
                raise InputError(
                    f"{min(unknown)!r} is not one of the providers {', '.join(PROVIDERS)}"
                )
            endpoints = {
                name: Endpoint(base_url=given.base_url, api_key=given.api_key)
                for name, given in settings.providers.items()
            }
            self.keyring.give(endpoints)
        if settings.model is not UNSET:
            self._chosen = settings.model
        if settings.replay is not UNSET:
            self._replaying = settings.replay
        self._has_function = settings.has_function

    def override(self) -> str | None:
        """The id that new work runs on. A replay serves one run, so each has an id of its own."""
        return f"{REPLAY}/{os.urandom(3).hex()}" if self._replaying else self._chosen

    async def prepare(self, models: Collection[object]) -> None:
        """Load the site's model before a run starts, so that the wait counts towards no limit."""
        if self._site.model and LOCAL in models:
            await self._in_page.start()

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        if model.partition("/")[0] == REPLAY:
            if self._site.replay is None:
                raise InputError("this site has no recording; its author can add one")
        elif model == PAGE:
            if not self._has_function:
                raise InputError("this needs the page's model: pass its function as `model`")
        elif model == LOCAL and self._site.model:
            self._in_page.check(model, params)
        else:
            self._checked_router(model, checked_addresses.get() or self.keyring.current, params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        model = request.model
        if model == PAGE:
            self.check(model)
            return await ask_page(self._page, request, on_delta)
        if model.partition("/")[0] == REPLAY:
            self.check(model)
            if model not in self._replays:
                self._replays.setdefault(model, await self._open_replay())
            return await self._replays[model].complete(request, on_delta)
        if model == LOCAL and self._site.model:
            return await self._in_page.complete(request, on_delta)
        assert request.mob_id, "without its mob, a call could go to another run's address"
        addresses = await self._book.settle(request.mob_id, self.keyring.current)
        return await self._checked_router(model, addresses).complete(request, on_delta)

    @cached_property
    def _in_page(self) -> "ModelInPage":
        # Imported here, so that it stays out of the first download.
        from mobpack_runtime.browser.local_model import ModelInPage

        return ModelInPage(self._page)

    def _checked_router(
        self, model: str, addresses: Addresses, params: ProviderParams | None = None
    ) -> ModelRouter:
        """Raises InputError."""
        if is_local(model):
            raise InputError(
                f"this site does not hold the model {model!r}; choose another, or use a terminal",
                code="unknown_model",
            )
        if self._site.seal and model != REHEARSAL:
            raise InputError(f"this page is sealed, so it cannot call {model}", code="sealed")
        provider = split_model(model)[0] if model != REHEARSAL else REHEARSAL
        address = addresses.get(provider) or Address(provider, url="", has_secret=False)
        server = (address.account, address.url)
        if server not in self._routers:
            self._routers[server] = ModelRouter(self._http, {}, _read_prices)
        router = self._routers[server]
        router.endpoints = {address.account: self.keyring.endpoint(address)}
        try:
            router.check(model, params)
        except InputError as error:
            if error.code != "missing_key":
                raise
            raise InputError(  # a page has no environment variables to set
                f"no key for {model}: enter one, or try the team as a rehearsal", code=error.code
            ) from None
        return router

    async def _open_replay(self) -> Model:
        # Imported here, so that it stays out of the first download.
        from mobpack_runtime.offline.replay import Recording, ReplayModel

        assert self._site.replay is not None
        url = self._root + self._site.replay.path
        try:
            response = await js.fetch(url)
            if response.ok:
                return ReplayModel(Recording.from_json(await response.text(), url), paced=True)
        except JsException:
            pass
        raise ModelError(f"cannot download the recording {url}; reload the page")

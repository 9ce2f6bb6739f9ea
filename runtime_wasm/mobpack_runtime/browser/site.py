"""The RPC table, with what only a page needs: `site/open`, `site/load` and `site/configure`."""

from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from mobpack_runtime.browser.features import as_in_a_page, mcp_over, python_in_workers
from mobpack_runtime.browser.ffi import Js
from mobpack_runtime.browser.http import FetchHttp
from mobpack_runtime.browser.kept_packs import PacksInStore
from mobpack_runtime.browser.models import Settings, SiteModel
from mobpack_runtime.browser.packs import BlobSource, WebPlatform
from mobpack_runtime.browser.page_calls import PageCalls, PageTool
from mobpack_runtime.browser.site_file import SITE_FORMAT, SiteFile
from mobpack_runtime.browser.store import IndexedStore
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.ports import Store
from mobpack_runtime.providers.catalog import PROVIDERS
from mobpack_runtime.rpc import Connection
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import describe_team, load_team

T = TypeVar("T")

# Beside a call's frame: a Blob, or the promise of a response with the start of the pack at `url`.
sent_pack: ContextVar[Js] = ContextVar("sent_pack")


class _Load(Struct, kw_only=True):
    url: str | None = None


class _Open(_Load):
    site: SiteFile
    root: str
    own: bool  # the pack is the one that the site was built with
    store: str | None
    tools: list[PageTool] = []


class SiteConnection(Connection):
    """The page calls `site/open` first. That gives this its runtime and its team."""

    def __init__(self, page: PageCalls) -> None:
        self._page = page

    async def call(self, name: str, params: dict[str, Any] | None = None) -> object:
        params = params or {}
        try:
            match name:
                case "site/open":
                    if params["site"].get("mobpack_site") != SITE_FORMAT:
                        raise InputError(
                            "this site was updated; reload the page", code="newer_format"
                        )
                    return await self._open(_parse(params, _Open))
                case "site/load":
                    return await self._load(_parse(params, _Load).url, from_folder=False)
                case "site/configure":
                    self._configure(_parse(params, Settings))
                    return {}
                case "run/start" if not params.get("model"):
                    params["model"] = self._model.override()
            return await super().call(name, params)
        except ImportError as error:
            raise MobpackError(
                f"part of the site is missing: {error}", code="download_failed"
            ) from None

    async def _open(self, opening: _Open) -> object:
        site, http = opening.site, FetchHttp()
        store: Store = await IndexedStore.open(opening.store) if opening.store else MemoryStore()
        self._opening = opening
        self._platform = WebPlatform(http)
        self._kept_packs = PacksInStore(
            store, site.trust, self._platform, self._platform.fetch_range
        )
        self._model = SiteModel(site, opening.root, http, self._page)
        tools = [tool.bind(self._page) for tool in opening.tools]
        runtime = Runtime(
            store=store,
            model=self._model,
            kept_packs=self._kept_packs,
            tools=tools,
            features=[
                partial(mcp_over, http),
                partial(python_in_workers, site.tools, opening.root),
            ],
            grants=site.grants,
        )
        super().__init__(runtime, None)
        return await self._load(opening.url, from_folder=opening.own and site.from_folder)

    async def _load(self, url: str | None, *, from_folder: bool) -> object:
        sent = sent_pack.get()
        source = await self._platform.open_url(url, sent) if url else BlobSource(sent)
        team = await load_team(await self._kept_packs.open(source, from_folder=from_folder))
        self.runtime.check_team(await as_in_a_page(team))
        self.team = team
        site, named = (
            self._opening.site,
            {model.partition("/")[0] for model in team.models.values()},
        )
        return {
            "info": describe_team(team),
            "site": {
                "endpoints": site.endpoints,
                "proxy": site.proxy.providers if site.proxy else [],
                "replay": site.replay.request if site.replay else None,
                "providers": sorted({PROVIDERS[name].account for name in named & PROVIDERS.keys()}),
                "durable": self._opening.store is not None,
            },
        }

    def _configure(self, settings: Settings) -> None:
        self._model.configure(settings)
        # For work outside any run. A run stores its own model, and keeps it when it resumes.
        options = MobOptions(model=self._model.override())
        self.runtime.setup = structs.replace(self.runtime.setup, options=options)


def _parse(params: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"bad options: {error}", code="invalid_params") from None

"""The RPC table, with the `site/` methods that only a page needs."""

from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from mobpack_runtime.browser.addresses import AddressBook, Addresses
from mobpack_runtime.browser.features import as_in_a_page, mcp_over, python_in_workers
from mobpack_runtime.browser.ffi import enclosures
from mobpack_runtime.browser.http import FetchHttp
from mobpack_runtime.browser.kept_packs import PacksInStore
from mobpack_runtime.browser.models import Settings, SiteModel, checked_addresses
from mobpack_runtime.browser.packs import BlobSource, WebPlatform
from mobpack_runtime.browser.page_calls import PageCalls, PageTool
from mobpack_runtime.browser.site_file import PIECE_LIST, PIECED_SITE_FORMAT, SITE_FORMAT, SiteFile
from mobpack_runtime.browser.store import IndexedStore
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.jsonrpc import answer_frame
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.ports import Store
from mobpack_runtime.providers.catalog import accounts_of
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.summaries import stored_summary
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import describe_team, load_team

T = TypeVar("T")


class _Load(Struct, kw_only=True):
    url: str | None = None


class _Open(_Load):
    site: SiteFile
    root: str
    own: bool  # the pack is the one that the site was built with
    store: str | None
    tools: list[PageTool] = []


class _OfMob(Struct):
    mob_id: str


class _OfFile(Struct):
    run_id: str
    name: str


class BootingConnection:
    """Makes the real connection from the page's first call, `site/open`, and hands it the rest."""

    def __init__(self, page: PageCalls) -> None:
        self._page = page
        self._connection: SiteConnection | None = None

    async def handle(self, frame: str) -> bytes:
        return await answer_frame(frame, self._call)

    async def _call(self, name: str, params: dict[str, Any]) -> object:
        try:
            if self._connection is not None:
                return await self._connection.call(name, params)
            if name != "site/open":
                raise InputError("call site/open first", code="no_pack")
            return await self._open(params)
        except ImportError as error:
            raise MobpackError(
                f"part of the site is missing: {error}", code="download_failed"
            ) from None

    async def _open(self, params: dict[str, Any]) -> object:
        if params["site"].get("mobpack_site") not in (SITE_FORMAT, PIECED_SITE_FORMAT):
            raise InputError("this site was updated; reload the page", code="newer_format")
        opening = _parse(params, _Open)
        store: Store = await IndexedStore.open(opening.store) if opening.store else MemoryStore()
        self._connection = SiteConnection(opening, store, self._page)
        from_folder = opening.own and opening.site.from_folder
        return await self._connection.load_pack(opening.url, from_folder=from_folder)


class SiteConnection(Connection):
    def __init__(self, opening: _Open, store: Store, page: PageCalls) -> None:
        site = opening.site
        http = FetchHttp()
        self._site = site
        self._is_durable = opening.store is not None
        self._platform = WebPlatform(http)
        self._kept_packs = PacksInStore(
            store, trust=site.trust, platform=self._platform, fetcher=self._platform
        )
        self._book = AddressBook(store)
        self._model = SiteModel(site, root=opening.root, http=http, page=page, book=self._book)
        runtime = Runtime(
            store=store,
            model=self._model,
            kept_packs=self._kept_packs,
            tools=[tool.bind(page) for tool in opening.tools],
            features=[
                partial(mcp_over, http),
                partial(python_in_workers, site.tools, opening.root),
            ],
            grants=site.grants,
        )
        super().__init__(runtime, None)

    async def call(self, name: str, params: dict[str, Any] | None = None) -> object:
        params = params or {}
        match name:
            case "site/load":
                return await self.load_pack(_parse(params, _Load).url, from_folder=False)
            case "site/configure":
                self._configure(_parse(params, Settings))
                return {}
            case "site/addresses":
                return await self._describe_addresses(_parse(params, _OfMob).mob_id)
            case "site/keep_addresses":
                await self._book.settle(_parse(params, _OfMob).mob_id, self._model.keyring.current)
                return {}
            case "run/start":
                params["model"] = params.get("model") or self._model.override()
                own = list(self.team.models.values()) if self.team else []
                await self._model.prepare([params["model"]] if params["model"] else own)
                return await self._start_run(params)
            case "site/drop_packs":  # those that are open too, which the next run keeps again
                from mobpack_runtime.runs.pack_references import referenced_packs

                await self._kept_packs.drop_all_but(partial(referenced_packs, self.runtime.store))
                return {}
            case "site/file":
                from mobpack_runtime.browser.files import blob_of

                wanted = _parse(params, _OfFile)
                outputs = await self.runtime.runs.open_files(wanted.run_id)
                enclosures.get().returned = await blob_of(outputs.read(wanted.name))
                return {}
            case "mob/create" | "mob/define":
                return await self._open_mob(name, params, mob_name=params.get("name"))
        checked_addresses.set(await self._addresses_for(params))
        return await super().call(name, params)

    async def _start_run(self, params: dict[str, Any]) -> object:
        start = partial(self._open_mob, "run/start", mob_name=params.get("mob"))
        if not (sent := enclosures.get().sent):
            return await start(params)
        # Imported here, so that it stays out of the first download.
        from mobpack_runtime.browser.files import uploaded

        async with uploaded(self.runtime.uploads, sent) as files:
            return await start(params | {"files": files})

    async def _addresses_for(self, params: dict[str, Any]) -> Addresses | None:
        """Those of the mob or run that a call names, since any such call may set it working."""
        mob_id = params.get("mob_id")
        if mob_id is None and isinstance(run_id := params.get("run_id"), str):
            try:
                mob_id = (await stored_summary(self.runtime.store, run_id)).mob_id
            except MobpackError:  # the method says what is wrong
                return None
        if not isinstance(mob_id, str):
            return None
        if any(mob.id == root_id(mob_id) for mob in self.runtime.open_mobs()):
            return await self._book.find(mob_id)
        return await self._book.read(mob_id)

    async def load_pack(self, url: str | None, *, from_folder: bool) -> object:
        sent = enclosures.get().sent  # a Blob, or the promise of a response with the pack's start
        source = await self._platform.open_url(url, sent) if url else BlobSource(sent)
        if url and url.endswith(f"/{PIECE_LIST}"):
            source = await self._kept_packs.in_pieces(url, await source.read(0, source.size))
        team = await load_team(await self._kept_packs.open(source, from_folder=from_folder))
        self.runtime.check_team(await as_in_a_page(team))
        self.team = team
        site = self._site
        return {
            "info": describe_team(team),
            "site": {
                "endpoints": site.endpoints,
                "proxy": site.proxy.providers if site.proxy else [],
                "replay": site.replay.request if site.replay else None,
                "providers": accounts_of(team.models.values()),
                "durable": self._is_durable,
            },
        }

    def _configure(self, settings: Settings) -> None:
        self._model.configure(settings)
        # For work outside any run. A run stores its own model, and keeps it when it resumes.
        options = MobOptions(model=self._model.override())
        self.runtime.set_options(options)

    async def _open_mob(self, name: str, params: dict[str, Any], mob_name: object) -> object:
        """Give the mob the present addresses, unless an unfinished run of it has others."""
        addresses = self._model.keyring.current
        lasting = mob_name if isinstance(mob_name, str) else None
        async with self._book.opening(lasting):
            if lasting and await self._has_unfinished_run(lasting):
                addresses = await self._book.read(lasting) or addresses
            checked_addresses.set(addresses)
            opened = await self._ask(name, params)
            await self._book.write(opened["mob_id"], addresses)
        return opened

    async def _has_unfinished_run(self, mob_id: str) -> bool:
        try:
            return bool((await self._ask("mob/status", {"mob_id": mob_id}))["runs"])
        except MobpackError as error:
            if error.code != "mob_not_found":
                raise
            return False

    async def _describe_addresses(self, mob_id: str) -> object:
        """Null for a mob that was stored without any."""
        if (addresses := await self._book.find(mob_id)) is None:
            return {"addresses": None}
        lacks_secret = self._model.keyring.lacks_secret
        described = {
            provider: {"url": address.public().url, "lacks_secret": lacks_secret(address)}
            for provider, address in addresses.items()
        }
        return {"addresses": described}

    async def _ask(self, name: str, params: dict[str, Any]) -> dict[str, Any]:
        answer: dict[str, Any] = msgspec.to_builtins(await super().call(name, params))
        return answer


def _parse(params: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"bad options: {error}", code="invalid_params") from None

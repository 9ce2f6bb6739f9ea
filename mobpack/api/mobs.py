"""Setting up a runtime on CPython, and opening a mob in it."""

import asyncio
import warnings
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mobpack.api.models import AllModels
from mobpack.hosts import Placement
from mobpack.packs.kept_packs import PacksInFolder
from mobpack.packs.opening import open_pack
from mobpack.packs.trust import trust_policy
from mobpack.platform.collecting import fewer_collections
from mobpack.platform.home import user_folder
from mobpack.platform.sqlite_store import SqliteStore
from mobpack.platform.telemetry import tracer_from_environment
from mobpack.tools import FEATURES, stored_powers
from mobpack.tools.grants import check_hosts
from mobpack.tools.python import python_tools
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.context import FeatureFactory
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, StoreError
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.runtime import Runtime, default_mob_name
from mobpack_runtime.ports import Store
from mobpack_runtime.providers.model import Model
from mobpack_runtime.state.summaries import stored_summaries
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import Team, load_team, team_from_definition
from mobpack_runtime.team.definition.types import Definition
from mobpack_signing.trust import TrustPolicy

if TYPE_CHECKING:
    from mobpack_runtime.files.service import FileService

# A pack, a source folder or a URL; or a definition that the program made.
TeamSource = str | PathLike[str] | dict[str, Any] | Definition | Team
Storage = Store | str | PathLike[str]


class PackWarning(UserWarning):
    """What the CLI prints as it opens a pack, such as the files that a folder's pack left out."""


@dataclass(frozen=True, kw_only=True)
class Host:
    """What this process brings to any mob. The defaults are those of the CLI."""

    storage: Storage | None = None  # None is the user's run store
    blob_store: BlobStore | None = None  # for images and long results; None keeps them in `storage`
    # Answers every model call.
    default_llm_client: Model | None = (
        None  # None calls the providers, with keys from the environment
    )
    options: MobOptions = field(default_factory=MobOptions)
    hooks: Hooks = field(default_factory=Hooks)
    tools: Sequence[Tool] = ()  # for every member
    features: Sequence[FeatureFactory] = ()
    allow: Collection[str] = ()  # the powers that are granted
    trust: TrustPolicy | None = None  # None is the user's trust store, strictly
    local_models: Collection[str] | None = None  # the ids `local/...` that may run; None is any


@dataclass(frozen=True, kw_only=True)
class MobBootstrapSpec(Host):
    """All that one mob needs, given at once. Pass it to `open_mob`."""

    definition: TeamSource  # a pack, folder or URL, or a definition as a dict
    name: str | None = None  # None is the team's own, so that a restart finds the same mob
    allow_ephemeral_sessions: bool = False

    @classmethod
    def ephemeral(cls, definition: TeamSource, **fields: Any) -> Self:
        """A mob that ends with the process."""
        return cls(
            definition=definition, storage=MemoryStore(), allow_ephemeral_sessions=True, **fields
        )

    @classmethod
    def persistent(cls, definition: TeamSource, storage: Storage, **fields: Any) -> Self:
        """A mob in an SQLite file or another `Store`, which holds its sessions too."""
        return cls(definition=definition, storage=storage, **fields)


def default_store_path() -> Path:
    return user_folder("data") / "runs.sqlite3"


@asynccontextmanager
async def open_runtime(host: Host) -> AsyncIterator[Runtime]:
    """Raises MobpackError."""
    check_hosts(host.allow)
    async with AsyncExitStack() as stack:
        stack.enter_context(fewer_collections())
        store, kept_packs = host.storage or default_store_path(), None
        if isinstance(store, str | PathLike):
            store = SqliteStore(store)
            stack.push_async_callback(store.close)
            folder = store.path.with_name(store.path.name + "-packs")
            kept_packs = PacksInFolder(folder, host.trust or trust_policy())
            stack.callback(kept_packs.close)
            stack.push_async_callback(_finish_copying, kept_packs, store)
        hosts = Placement(store, own_model=host.default_llm_client is not None)
        stack.push_async_callback(hosts.close)
        model = host.default_llm_client
        if model is None:
            model = await stack.enter_async_context(open_providers(host.local_models))
        yield await stack.enter_async_context(
            Runtime(
                store=store,
                model=model,
                kept_packs=kept_packs,
                tools=host.tools,
                features=(*FEATURES, python_tools, *host.features),
                hosts=hosts,
                files=_file_service,
                grants=host.allow,
                stored_grants=stored_powers,
                options=host.options,
                hooks=host.hooks,
                blobs=host.blob_store,
                tracer=tracer_from_environment(),
            )
        )


def _file_service(store: Store) -> "FileService":
    from mobpack.platform.folder_files import FilesInFolder
    from mobpack.platform.local_files import read_path
    from mobpack_runtime.files.service import FileService

    in_folder = FilesInFolder(store.path) if isinstance(store, SqliteStore) else None
    return FileService(store, in_folder, read_path)


async def _finish_copying(kept_packs: PacksInFolder, store: Store) -> None:
    """A run that is to be resumed must not depend on a file that may be overwritten next."""
    with suppress(StoreError):
        if kept_packs.is_copying() and any(
            r.status == "running" for r in await stored_summaries(store)
        ):
            await asyncio.to_thread(kept_packs.wait)


@asynccontextmanager
async def open_providers(local_models: Collection[str] | None = None) -> AsyncIterator[Model]:
    models = AllModels(local_models)
    try:
        yield models
    finally:
        await models.close()


@asynccontextmanager
async def open_team(source: TeamSource, trust: TrustPolicy | None) -> AsyncIterator[Team]:
    """A pack is verified before any of it is parsed. Raises MobpackError."""
    if isinstance(source, Team):
        yield source
    elif isinstance(source, dict | Definition):
        yield team_from_definition(source)
    else:
        pack = await open_pack(source, trust or trust_policy())
        try:
            yield await load_team(pack)
        finally:
            pack.close()


@asynccontextmanager
async def open_team_and_warn(source: TeamSource, trust: TrustPolicy | None) -> AsyncIterator[Team]:
    """A `Team` was opened by the caller, who has had its warnings."""
    async with open_team(source, trust) as team:
        if team is not source and team.pack is not None:
            for warning in team.pack.warnings:
                warnings.warn(f"{team.name}: {warning}", PackWarning, stacklevel=1)
        yield team


@asynccontextmanager
async def open_mob(spec: MobBootstrapSpec | TeamSource) -> AsyncIterator[Mob]:
    """Create the mob, or open it as it was left and carry on with its work.

    Leaving the block stops driving it; nothing is retired. Raises MobpackError.
    """
    if not isinstance(spec, MobBootstrapSpec):
        spec = MobBootstrapSpec(definition=spec)
    if isinstance(spec.storage, MemoryStore) and not spec.allow_ephemeral_sessions:
        raise InputError(
            "a MemoryStore forgets its sessions when the process ends; use "
            "MobBootstrapSpec.ephemeral, or set allow_ephemeral_sessions=True"
        )
    async with (
        open_team_and_warn(spec.definition, spec.trust) as team,
        open_runtime(spec) as runtime,
    ):
        yield await runtime.open_mob(team, spec.name or default_mob_name(team))

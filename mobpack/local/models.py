"""The `Model` that serves the ids `local` and `local/...`."""

from collections.abc import Collection
from pathlib import Path

from mobpack.local.downloading import download
from mobpack.local.engine import Engine, chat_client
from mobpack.local.names import HubFile, weights_of
from mobpack.local.settings import EngineSettings
from mobpack.platform.extras import require_extra
from mobpack_runtime.errors import InputError
from mobpack_runtime.ports import Http
from mobpack_runtime.providers.llama_cpp import for_local_model
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.models import LOCAL
from mobpack_runtime.team.definition.types import ProviderParams


def _require_engine() -> None:
    require_extra("local", "local models", "filelock", "huggingface_hub", "xllamacpp")


async def fetch(model: str) -> None:
    """Download the weights unless they are here. Raises InputError or ModelError."""
    _require_engine()
    weights = weights_of(model)
    if isinstance(weights, HubFile):
        await download(weights)


class LocalModels:
    """Beside `local`, only the `offered` ids are served, or any if that is None."""

    def __init__(self, http: Http, offered: Collection[str] | None) -> None:
        """Raises InputError."""
        _require_engine()
        self._http = http
        self._offered = offered
        self._settings = EngineSettings.from_environment()
        self._by_id: dict[str, Engine] = {}
        self._by_weights: dict[HubFile | Path, Engine] = {}

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._engine(model)
        never_called = chat_client(self._http, "http://127.0.0.1", key="")
        never_called.check(params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        engine = self._engine(request.model)
        return await engine.complete(for_local_model(request), on_delta)

    async def close(self) -> None:
        for engine in self._by_weights.values():
            await engine.close()

    def _engine(self, model: str) -> Engine:
        if model in self._by_id:
            return self._by_id[model]
        if not (model == LOCAL or self._offered is None or model in self._offered):
            raise InputError(
                f"the model {model!r} is not offered here; ask for {LOCAL!r}, which whoever runs "
                "this server or host can choose with MOBPACK_LOCAL_MODEL",
                code="unknown_model",
            )
        weights = weights_of(model)
        if isinstance(weights, Path):
            weights = weights.resolve()
        if weights not in self._by_weights:
            self._by_weights[weights] = Engine(weights, self._settings, self._http)
        self._by_id[model] = self._by_weights[weights]
        return self._by_id[model]

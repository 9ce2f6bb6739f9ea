"""The `Model` that serves the ids `local` and `local/...`."""

from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from mobpack.local.downloading import download
from mobpack.local.engine import CHAT_COMPLETIONS, Engine, EngineSettings, chat_client
from mobpack.local.names import HubFile, weights_of
from mobpack.platform.extras import require_extra
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.messages import File, Image
from mobpack_runtime.ports import Http
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.models import LOCAL
from mobpack_runtime.team.definition.types import ProviderParams

_REPLY_TOKENS = 4_096  # a small model can repeat itself without end, while all others wait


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
        if params is not None and params.provider_tag:
            request = ModelRequest(model=model, messages=(), params=params)
            never_called = chat_client(self._http, "http://127.0.0.1", key="")
            never_called.check(CHAT_COMPLETIONS, LOCAL, request)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        engine = self._engine(request.model)
        blocks = (block for message in request.messages for block in message.blocks)
        if any(isinstance(block, Image | File) for block in blocks):
            raise ModelError(
                f"{request.model} reads only text, and was given an image or a file",
                code="bad_request",
            )
        params = with_local_defaults(request.params or ProviderParams())
        reply = await engine.complete(structs.replace(request, params=params), on_delta)
        return structs.replace(reply, usage=structs.replace(reply.usage, cost_usd=0.0))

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


def with_local_defaults(params: ProviderParams) -> ProviderParams:
    """Thinking takes minutes on a laptop, so a model does it only where a profile asks."""
    tag = params.provider_tag or {}
    if tag.get("provider") != "open_ai":
        tag = {"provider": "open_ai"}
    thinking = {"enable_thinking": params.reasoning in ("emit", "silent")}
    given = tag.get("chat_template_kwargs")
    for_template = thinking | given if isinstance(given, dict) else thinking
    return structs.replace(
        params,
        max_output_tokens=params.max_output_tokens or _REPLY_TOKENS,
        provider_tag=tag | {"chat_template_kwargs": for_template},
    )

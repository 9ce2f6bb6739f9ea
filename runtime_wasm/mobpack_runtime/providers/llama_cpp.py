"""How llama.cpp is called, whether it runs in a process or in a page."""

from msgspec import structs

from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.models import CALL_SECONDS, LOCAL_REPLY_TOKENS
from mobpack_runtime.messages import File, Image
from mobpack_runtime.ports import Http
from mobpack_runtime.providers.catalog import PROVIDERS, Endpoint
from mobpack_runtime.providers.client import ProviderClient
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.models import LOCAL
from mobpack_runtime.team.definition.types import ProviderParams

_CHAT_COMPLETIONS = "openai"


class LlamaClient:
    """Makes one call at a time, through the Chat Completions codec."""

    def __init__(self, http: Http, address: str, key: str) -> None:
        # A long prompt on a CPU is a long silence, and an engine that dies is noticed anyway.
        endpoint = Endpoint(f"{address}/v1", key, concurrency=1, idle_seconds=CALL_SECONDS)
        self._client = ProviderClient(http, PROVIDERS[_CHAT_COMPLETIONS], endpoint)

    def check(self, params: ProviderParams | None) -> None:
        """Raises InputError for parameters that the API cannot take. Nothing is sent."""
        if params is not None and params.provider_tag:
            request = ModelRequest(model=LOCAL, messages=(), params=params)
            self._client.check(_CHAT_COMPLETIONS, LOCAL, request)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """Raises ModelError or InputError."""
        reply = await self._client.complete(_CHAT_COMPLETIONS, LOCAL, request, on_delta)
        return structs.replace(reply, usage=structs.replace(reply.usage, cost_usd=0.0))


def for_local_model(request: ModelRequest) -> ModelRequest:
    """Raises ModelError if it holds more than text."""
    blocks = (block for message in request.messages for block in message.blocks)
    if any(isinstance(block, Image | File) for block in blocks):
        raise ModelError(
            f"{request.model} reads only text, and was given an image or a file",
            code="bad_request",
        )
    return structs.replace(request, params=_with_defaults(request.params or ProviderParams()))


def _with_defaults(params: ProviderParams) -> ProviderParams:
    """Thinking takes minutes on a laptop, so a model does it only where a profile asks."""
    tag = params.provider_tag or {}
    if tag.get("provider") != "open_ai":
        tag = {"provider": "open_ai"}
    thinking = {"enable_thinking": params.reasoning in ("emit", "silent")}
    given = tag.get("chat_template_kwargs")
    for_template = thinking | given if isinstance(given, dict) else thinking
    return structs.replace(
        params,
        max_output_tokens=params.max_output_tokens or LOCAL_REPLY_TOKENS,
        provider_tag=tag | {"chat_template_kwargs": for_template},
    )

"""Which API a request goes to, and the call that it becomes."""

import re
from importlib import import_module
from typing import cast

from msgspec.structs import replace

from mobpack_runtime.providers.catalog import PROVIDERS
from mobpack_runtime.providers.codec import Call, Codec, Target
from mobpack_runtime.providers.model import ModelRequest

_OPENAIS_OWN_URL = re.compile(r"https://(\w+\.)?api\.openai\.com/")
_CHAT_ONLY_MODEL = re.compile(r"-search|-audio")
_CHAT_ONLY_KNOBS = ("seed", "frequency_penalty", "presence_penalty", "top_k", "thinking")


def codec_for(request: ModelRequest, target: Target) -> Codec:
    provider = "openai-responses" if _suits_responses(request, target) else target.provider
    if target.dialect.uses_ollama_api:
        provider = "ollama"
    return cast(Codec, import_module(PROVIDERS[provider].codec))


def encode(request: ModelRequest, target: Target) -> Call:
    """Raises InputError for parameters that the API cannot take."""
    if not target.takes_old_thinking:
        request = replace(request, messages=[replace(m, native=None) for m in request.messages])
    most = target.dialect.max_tools
    if most and len(request.tools) > most:
        from mobpack_runtime.providers.many_tools import with_fewer_tools

        request = with_fewer_tools(request, most)
    return codec_for(request, target).encode(request, target)


def _suits_responses(request: ModelRequest, target: Target) -> bool:
    """OpenAI's newest models refuse tools with reasoning on Chat Completions."""
    if target.provider != "openai" or _CHAT_ONLY_MODEL.search(target.model):
        return False
    tag = (request.params and request.params.provider_tag) or {}
    is_for_openai = tag.get("provider") in ("open_ai", "openai")
    if is_for_openai and any(tag.get(name) is not None for name in _CHAT_ONLY_KNOBS):
        return False
    return target.dialect.wants_responses or _OPENAIS_OWN_URL.match(target.base_url) is not None

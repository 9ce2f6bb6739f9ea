"""Providers' keys and URLs, from the vendors' usual environment variables."""

import math
import os

from mobpack_runtime.errors import InputError
from mobpack_runtime.providers.catalog import PROVIDERS, Endpoint

_OLLAMA_PORT = 11434


def endpoints_from_environment() -> dict[str, Endpoint]:
    """An entry for each provider that has a setting. Raises InputError for a bad number."""
    concurrency = _positive("MOBPACK_MODEL_CONCURRENCY")
    idle_seconds = _positive("MOBPACK_MODEL_IDLE_SECONDS")
    endpoints = {}
    for provider in PROVIDERS.values():
        url = _setting(provider.url_variable)
        if url and provider.account == "ollama":
            url = _ollama_url(url)
        key = next(filter(None, map(_setting, provider.key_variables)), None)
        endpoint = Endpoint(url, key, math.ceil(concurrency) if concurrency else None, idle_seconds)
        if endpoint != Endpoint():
            endpoints[provider.account] = endpoint
    return endpoints


def _setting(name: str) -> str | None:
    # `docker --env-file` and cmd.exe keep the quotes, and a Windows file leaves a CR.
    return os.environ.get(name, "").strip().strip("\"'") or None


def _positive(name: str) -> float | None:
    if (text := _setting(name)) is None:
        return None
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise InputError(f"{name} must be a number above 0, not {text!r}")


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST also tells the server where to listen, so it may be `0.0.0.0` or `:11434`."""
    if "://" not in host:
        address, slash, path = host.partition("/")
        if ":" not in address.rpartition("]")[2]:
            address += f":{_OLLAMA_PORT}"
        host = f"http://{address}{slash}{path}"
    return host.replace("://0.0.0.0", "://127.0.0.1").replace("://:", "://127.0.0.1:")

"""The providers that a model id can name, and where each is reached."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.models import CONCURRENT_CALLS, CONCURRENT_LOCAL_CALLS
from mobpack_runtime.team.definition import models

REHEARSAL = models.REHEARSAL


class Endpoint(Struct, frozen=True):
    """The operator's settings for one provider. A field left out takes its default."""

    base_url: str | None = None
    api_key: str | None = None
    concurrency: int | None = None
    idle_seconds: float | None = None

    def __repr__(self) -> str:
        # A URL can hold a password too.
        return f"Endpoint({', '.join(f'{name}=...' for name, _ in self.__rich_repr__())})"

    def __rich_repr__(self) -> Iterator[tuple[str, str]]:  # type: ignore[override]
        return ((name, "...") for name in self.__struct_fields__ if getattr(self, name))


class Provider(Struct, frozen=True):
    account: str  # the key in `endpoints`; OpenAI's two APIs share one
    codec: str
    base_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    needs_key: bool = True
    concurrency: int = CONCURRENT_CALLS
    takes_pdfs: bool = True


_OPENAI = Provider(
    account="openai",
    codec=f"{__package__}.chat",
    base_url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
)

PROVIDERS = {
    "anthropic": Provider(
        account="anthropic",
        codec=f"{__package__}.anthropic",
        base_url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
    ),
    "openai": _OPENAI,
    "openai-responses": structs.replace(_OPENAI, codec=f"{__package__}.responses"),
    "gemini": Provider(
        account="gemini",
        codec=f"{__package__}.gemini",
        base_url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "ollama": Provider(
        account="ollama",
        codec=f"{__package__}.ollama",
        base_url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        concurrency=CONCURRENT_LOCAL_CALLS,
        takes_pdfs=False,
    ),
}


def accounts_of(model_ids: Iterable[str]) -> list[str]:
    """Those whose keys these models need."""
    named = {model.partition("/")[0] for model in model_ids}
    return sorted({PROVIDERS[name].account for name in named & PROVIDERS.keys()})


def split_model(model: str) -> tuple[str, str]:
    """The provider, and its own name for the model. Raises InputError."""
    provider, name = models.split_model(model)
    if provider is None:
        raise InputError(
            f"the model {model!r} is not PROVIDER/NAME with a provider among "
            f"{', '.join(PROVIDERS)}. For any compatible server, set OPENAI_BASE_URL and use "
            "openai/NAME",
            code="unknown_model",
            case="no_provider",
        )
    return provider, name

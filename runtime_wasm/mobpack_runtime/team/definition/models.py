"""Which provider serves a profile's model."""

from mobpack_runtime.team.definition.extension import ProfileExtras
from mobpack_runtime.team.definition.types import Definition, Profile, Provider

REHEARSAL = "rehearsal"
# Not among the prefixes, so that no definition can name a path or a download with `local/...`.
LOCAL = "local"
# The prefixes of a model id, each with the nearest provider that Meerkat has a name for.
PREFIXES: dict[str, Provider] = {
    "anthropic": "anthropic",
    "openai": "openai",
    "openai-responses": "openai",
    "gemini": "gemini",
    "ollama": "self_hosted",
}
_FAMILIES = {"claude": "anthropic", "gpt": "openai", "gemini": "gemini"}


def is_local(model: str) -> bool:
    return model.partition("/")[0] == LOCAL


def split_model(written: str) -> tuple[str | None, str]:
    """The provider that a model id names or implies, if any, and the id without it."""
    prefix, _, bare = written.partition("/")
    if prefix in PREFIXES and bare:
        return prefix, bare
    family, dash, _ = written.partition("-")
    return (_FAMILIES.get(family) if dash else None), written


def full_model_id(profile: Profile, extras: ProfileExtras, definition: Definition) -> str | None:
    """`provider/model`, or None if nothing says who serves it."""
    custom = definition.models.get(profile.model)
    provider = extras.provider or profile.provider or (custom and custom.provider)
    if provider:
        return f"{'openai' if provider == 'open_a_i' else provider}/{profile.model}"
    if profile.model in (REHEARSAL, LOCAL):
        return profile.model
    implied, bare = split_model(profile.model)
    return implied and f"{implied}/{bare}"

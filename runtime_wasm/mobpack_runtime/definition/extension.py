"""`mobpack.json`: what a pack says that Meerkat has no field for."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from mobpack_runtime.definition.types import Part, Positive
from mobpack_runtime.limits.definitions import MAX_ROLE_MEMBERS

FORMAT_VERSION = 1

MemberCount = Annotated[int, Meta(ge=1, le=MAX_ROLE_MEMBERS)]


class ProfileExtras(Part, frozen=True, forbid_unknown_fields=True):
    count: MemberCount = 1
    provider: Literal["openai-responses", "ollama"] | None = None  # Meerkat has no name for these


class FlowExtras(Part, frozen=True, forbid_unknown_fields=True):
    result: str | None = None  # the step whose output is the run's result
    reply_schemas: dict[str, dict[str, Any]] = field(default_factory=dict)  # by step


class Extension(Part, frozen=True, forbid_unknown_fields=True):
    format_version: Positive
    profiles: dict[str, ProfileExtras] = field(default_factory=dict)
    flows: dict[str, FlowExtras] = field(default_factory=dict)

    def profile(self, name: str) -> ProfileExtras:
        return self.profiles.get(name) or ProfileExtras()

    def flow(self, name: str) -> FlowExtras:
        return self.flows.get(name) or FlowExtras()

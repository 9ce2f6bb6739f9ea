"""`mobpack.json`: what a pack says that Meerkat has no field for."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from mobpack_runtime.limits.definitions import MAX_ROLE_MEMBERS
from mobpack_runtime.limits.pack_tools import CALL_MS, MAX_CALL_MS
from mobpack_runtime.team.definition.types import Part, Positive

FORMAT_VERSION = 1

MemberCount = Annotated[int, Meta(ge=1, le=MAX_ROLE_MEMBERS)]


class ProfileExtras(Part, frozen=True, forbid_unknown_fields=True):
    count: MemberCount = 1
    provider: Literal["openai-responses", "ollama"] | None = None  # Meerkat has no name for these
    python: tuple[str, ...] = ()  # names in `tools`


class FlowExtras(Part, frozen=True, forbid_unknown_fields=True):
    result: str | None = None  # the step whose output is the run's result
    reply_schemas: dict[str, dict[str, Any]] = field(default_factory=dict)  # by step


class ToolSettings(Part, frozen=True, forbid_unknown_fields=True):
    function: Annotated[str, Meta(description="FILE:NAME, such as tools/logs.py:search.")]
    read_only: bool = False
    idempotent: bool = False
    approval: bool = False
    timeout_ms: Annotated[int, Meta(ge=1, le=MAX_CALL_MS)] = CALL_MS

    @property
    def path(self) -> str:
        return self.function.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.function.rpartition(":")[2]


class PythonTool(ToolSettings, frozen=True, kw_only=True):
    description: str
    input_schema: dict[str, Any]


class LockedPackage(Part, frozen=True, forbid_unknown_fields=True):
    name: str
    version: str
    files: dict[str, str]  # the SHA-256 of each wheel or source archive, by its name
    marker: str = ""  # where it is needed, if not everywhere


class Extension(Part, frozen=True, forbid_unknown_fields=True):
    format_version: Positive
    profiles: dict[str, ProfileExtras] = field(default_factory=dict)
    flows: dict[str, FlowExtras] = field(default_factory=dict)
    tools: dict[str, PythonTool] = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()
    locked: tuple[LockedPackage, ...] | None = None  # None until the dependencies are resolved

    def profile(self, name: str) -> ProfileExtras:
        return self.profiles.get(name) or ProfileExtras()

    def flow(self, name: str) -> FlowExtras:
        return self.flows.get(name) or FlowExtras()

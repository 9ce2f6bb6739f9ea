"""`manifest.toml`: a pack's name and version, and what it needs of the runtime."""

from typing import Any, Literal

from msgspec import field

from mobpack_runtime.team.definition.types import Part

Capability = Literal[
    "core",
    "skills",
    "hooks",
    "adaptive_flow",
    "comms",
    "mcp",
    "rpc",
    "sessions",
    "streaming",
    "structured_output",
    "builtins",
    "shell",
    "memory_store",
    "schedule",
    "work_graph",
    "session_store",
    "session_compaction",
    "mcp_live",
    "mcp_stdio",
    "process_spawn",
]


class Identity(Part, frozen=True):
    name: str
    version: str
    description: str | None = None


class Requires(Part, frozen=True):
    """What the runtime must offer. One that lacks a capability refuses to run the pack."""

    capabilities: tuple[Capability, ...] = ()


class ManifestProfile(Part, frozen=True):
    model: str | None = None
    skills: tuple[str, ...] = ()


class Adaptive(Part, frozen=True, forbid_unknown_fields=True):
    flowmaster_profile: str
    objective_class: str
    policy_digest: str
    required_schemas: tuple[str, ...] = ()
    target_surfaces: tuple[str, ...] = ()


class Manifest(Part, frozen=True):
    mobpack: Identity
    requires: Requires = Requires()
    adaptive: Adaptive | None = None
    # Meerkat reads these three and uses none of them.
    surfaces: tuple[Literal["cli", "rpc", "rest", "mcp", "web"], ...] = ()
    models: dict[str, str] = field(default_factory=dict)
    profiles: dict[str, ManifestProfile] = field(default_factory=dict)
    trust: Any = None  # read only to be refused

    @property
    def name(self) -> str:
        return self.mobpack.name

    @property
    def version(self) -> str:
        return self.mobpack.version

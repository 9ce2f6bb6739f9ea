"""The team as the runtime takes it."""

from typing import Any

from msgspec import Struct

from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.team.definition.defaults import Defaults
from mobpack_runtime.team.definition.extension import FORMAT_VERSION, Extension
from mobpack_runtime.team.definition.types import Definition


class Team(Struct, frozen=True, kw_only=True):
    name: str
    version: str = "0.0.0"
    description: str = ""
    definition: Definition  # an image block has its media_type, and its path as the pack spells it
    extension: Extension = Extension(FORMAT_VERSION)
    defaults: Defaults = Defaults()
    skills: dict[str, str] = {}  # text by skill name
    models: dict[str, str] = {}  # `provider/model` by profile
    input_schema: dict[str, Any] | None = None
    schemas: dict[str, dict[str, Any]] = {}  # by `expected_schema_ref`
    powers: tuple[str, ...] = ()  # as `--allow` spells them
    unsupported: tuple[str, ...] = ()  # why it cannot be run here
    pack: VerifiedPack | None = None

    def prompt_skills(self, role: str) -> list[str]:
        """The texts that start the role's system prompt."""
        left_out = self.extension.skills if self.extension.profile(role).skills_on_demand else ()
        names = self.definition.profiles[role].skills
        return [self.skills[name] for name in names if name not in left_out]

    @property
    def default_flow(self) -> str | None:
        """`main`, else the only flow."""
        flows = self.definition.flows
        return next(iter(flows)) if len(flows) == 1 else "main" if "main" in flows else None

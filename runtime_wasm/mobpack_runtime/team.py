"""A team: a checked definition, with the prompts and schemas that it refers to."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from mobpack_runtime.definition.defaults import Defaults
from mobpack_runtime.definition.extension import FORMAT_VERSION, Extension
from mobpack_runtime.definition.types import Definition

if TYPE_CHECKING:
    from mobpack_runtime.pack import VerifiedPack


class Team(Struct, frozen=True, kw_only=True):
    name: str
    version: str = "0.0.0"
    description: str = ""
    definition: Definition
    extension: Extension = Extension(FORMAT_VERSION)
    defaults: Defaults = Defaults()
    skills: dict[str, str] = {}  # text by skill name
    models: dict[str, str] = {}  # `provider/model` by profile
    input_schema: dict[str, Any] | None = None
    schemas: dict[str, dict[str, Any]] = {}  # by `expected_schema_ref`
    powers: tuple[str, ...] = ()  # as `--allow` spells them
    unsupported: tuple[str, ...] = ()  # why it cannot be run here
    pack: "VerifiedPack | None" = None

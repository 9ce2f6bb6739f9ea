"""The files of a pack that have a fixed name, and how a path or a place in one is spelled."""

import unicodedata

from mobpack_runtime.limits.definitions import (
    MAX_DEFINITION_BYTES,
    MAX_SETTINGS_BYTES,
    MAX_TEXT_BYTES,
)

MANIFEST = "manifest.toml"
DEFINITION = "definition.json"
EXTENSION = "mobpack.json"
DEFAULTS = "config/defaults.toml"
INPUT_SCHEMA = "schemas/main-input.json"
MOB_TOML = "mob.toml"
MOBPACK_TOML = "mobpack.toml"

FIXED_FILE_LIMITS = {
    MANIFEST: MAX_SETTINGS_BYTES,
    DEFINITION: MAX_DEFINITION_BYTES,
    EXTENSION: MAX_DEFINITION_BYTES,
    DEFAULTS: MAX_SETTINGS_BYTES,
    INPUT_SCHEMA: MAX_TEXT_BYTES,
}


def canonical_path(written: str) -> str | None:
    """With `/` and composed accents. None if it does not name a file inside the pack."""
    path = unicodedata.normalize("NFC", written).replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or path[0] == "/" or path[1:2] == ":" or ".." in parts or min(path) < " ":
        return None
    return "/".join(parts)


def is_toml_file(path: str) -> bool:
    """Any other document is JSON."""
    return path.endswith((".toml", ".lock"))


class Placeholder(str):
    """As the last key of a location: the path of a `{{ placeholder }}` in the text there."""

    __slots__ = ()

"""The JSON Schema of mobpack.toml, for editors."""

from typing import Any

import msgspec

from mobpack.packs.source.key_meanings import MEANINGS
from mobpack.packs.source.syntax import MobpackToml


def toml_schema() -> dict[str, Any]:
    """Generated from the types that read the file."""
    tables = msgspec.json.schema(MobpackToml)["$defs"]
    for table in tables.values():
        table["additionalProperties"] = False  # the types are shared with Meerkat's lenient forms
    del tables["ProfileTable"]["properties"]["realm_profile"]
    for name, meanings in MEANINGS.items():
        for key, value in tables[name]["properties"].items():
            value["description"] = meanings[key]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **tables.pop("MobpackToml"),
        "title": "mobpack.toml",
        "$defs": tables,
    }

"""Every key of mobpack.toml, from the schema that editors get."""

import json
from collections.abc import Iterator
from typing import Any

from mobpack.packs.source.editor_schema import toml_schema
from mobpack.packs.source.key_meanings import MEANINGS, TABLE_HEADINGS
from scripts.reference.markdown import page_of, table

_TYPE_NAMES = {"string": "text", "integer": "whole number", "object": "table", "array": "list"}


def page() -> str:
    schema = toml_schema()
    tables = {"MobpackToml": schema, **schema["$defs"]}
    parts = [
        "[Teams](teams.md) explains flows, templates and conditions. An unknown key is an error. "
        "For completion and these notes in an editor that uses Taplo, run "
        "`mobpack schema > mobpack.schema.json`, and start the file with the line "
        "`#:schema ./mobpack.schema.json`."
    ]
    for name, heading in TABLE_HEADINGS.items():
        parts.append(f"## {heading}")
        parts.append(table(["Key", "Type", "Default", "Meaning"], _rows(name, tables[name])))
    return page_of("mobpack.toml", parts)


def _rows(name: str, schema: dict[str, Any]) -> Iterator[list[str]]:
    for key in MEANINGS[name]:
        value = schema["properties"][key]
        default = value.get("default")
        if key in schema["required"]:
            shown = "required"
        elif default in (None, "", [], {}) or isinstance(default, dict):
            shown = ""
        else:
            shown = f"`{json.dumps(default)}`"
        yield [f"`{key}`", " or ".join(dict.fromkeys(_types(value))), shown, value["description"]]


def _types(schema: dict[str, Any]) -> Iterator[str]:
    if "anyOf" in schema:
        for choice in schema["anyOf"]:
            yield from _types(choice)
    elif "enum" in schema:
        yield from (f"`{value}`" for value in schema["enum"])
    elif "$ref" in schema:
        yield "table"
    elif (kind := schema.get("type", "any value")) != "null":
        yield _TYPE_NAMES.get(kind, kind)

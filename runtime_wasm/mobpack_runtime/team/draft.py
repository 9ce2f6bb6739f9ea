"""A team's documents, parsed but not yet checked against one another."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from mobpack_runtime.team.definition.defaults import Defaults
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import convert, read_as, read_document
from mobpack_runtime.team.definition.extension import (
    FORMAT_VERSION,
    NEWEST_FORMAT_VERSION,
    Extension,
)
from mobpack_runtime.team.definition.layout import (
    DEFAULTS,
    DEFINITION,
    EXTENSION,
    INPUT_SCHEMA,
    MANIFEST,
)
from mobpack_runtime.team.definition.manifest import Identity, Manifest
from mobpack_runtime.team.definition.types import Definition


class Draft(Struct, kw_only=True):
    """A part that could not be read is left as its default, and the report says why."""

    manifest: Manifest | None = None
    definition: Definition | None = None
    extension: Extension = Extension(FORMAT_VERSION)
    defaults: Defaults = Defaults()
    input_schema: dict[str, Any] | None = None


def manifest_for(definition: Definition) -> Manifest:
    """For a definition that comes without one."""
    return Manifest(Identity(definition.id, "0.0.0"))


def read_draft(contents: Mapping[str, bytes], report: Report) -> Draft:
    """From those files of a fixed name that `contents` holds."""
    draft = Draft()
    table = read_document(EXTENSION, contents[EXTENSION], report) if EXTENSION in contents else None
    if table is not None:
        version = table.get("format_version")
        if isinstance(version, int) and version > NEWEST_FORMAT_VERSION:
            report.error(
                "newer_format",
                (EXTENSION, "format_version"),
                f"is {version}, and this mobpack reads up to {NEWEST_FORMAT_VERSION}; "
                "upgrade mobpack",
            )
            return draft  # the other files may mean something else too
        draft.extension = convert(table, Extension, (EXTENSION,), report)
    if MANIFEST in contents:
        draft.manifest = read_as(MANIFEST, contents[MANIFEST], Manifest, report)
    if DEFINITION in contents:
        draft.definition = read_as(DEFINITION, contents[DEFINITION], Definition, report)
    if DEFAULTS in contents:
        draft.defaults = read_as(DEFAULTS, contents[DEFAULTS], Defaults, report) or Defaults()
    if INPUT_SCHEMA in contents:
        draft.input_schema = read_document(INPUT_SCHEMA, contents[INPUT_SCHEMA], report)
    return draft

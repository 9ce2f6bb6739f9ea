"""Diagnostics for file inputs, and for the templates and blocks that use them."""

from collections.abc import Collection, Iterator
from typing import Any

from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, OUT
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import Extension
from mobpack_runtime.team.definition.file_reads import file_inputs_of, is_file_schema
from mobpack_runtime.team.definition.layout import INPUT_SCHEMA
from mobpack_runtime.team.definition.references import Reference, is_index

_FIELDS = ("text", "name", "path", "size", "media_type")


def check_file_schema(schema: dict[str, Any] | None, report: Report) -> None:
    for keys, part in _file_schemas(schema or {}):
        at = (INPUT_SCHEMA, *keys)
        is_input = len(keys) > 1 and keys[0] == "properties" and keys[2:] in ((), ("items",))
        if not is_input:
            remedy = "a file must be an input of its own, or an array of files; move it there"
            report.error("invalid_file_input", (*at, "format"), remedy)
        elif part.get("type", "string") != "string":
            remedy = (
                'must be "string"; for several files, make an array whose items have the format'
            )
            report.error("invalid_file_input", (*at, "type"), remedy)
        elif "default" in part:
            remedy = "a file is always given by whoever runs the team; remove it"
            report.error("invalid_file_input", (*at, "default"), remedy)
    if "prompt" in file_inputs_of(schema):
        at = (INPUT_SCHEMA, "properties", "prompt")
        report.error("invalid_file_input", at, "is the run's text; give the file another name")


def _file_schemas(schema: dict[str, Any]) -> Iterator[tuple[Location, dict[str, Any]]]:
    pending: list[tuple[Location, Any]] = [((), schema)]
    for keys, part in pending:
        if is_file_schema(part):
            yield keys, part
        elif isinstance(part, dict):
            values = ("default", "const", "examples", "enum")
            pending += [((*keys, key), inner) for key, inner in part.items() if key not in values]
        elif isinstance(part, list):
            pending += [((*keys, number), inner) for number, inner in enumerate(part)]


def check_file_reference(
    reference: Reference, for_each: str, extension: Extension, at: Location, report: Report
) -> None:
    """`reference` starts with `files`, or with `item` in a map over `files.NAME`."""
    keys = reference.keys
    if reference.root == "item":
        keys = (*for_each.split(".")[1:], "0", *keys)
    name, *rest = keys
    count = extension.file_inputs.get(name)
    if count is None:
        if reference.root == "files":
            add = f'add input_schema.properties.{name} with type = "string" and format = "file"'
            remedy = report.suggest(name, extension.file_inputs, add)
            report.error(
                "unknown_file_input", at, f"there is no file input {quote(name)}; {remedy}"
            )
        return
    stem = "item" if reference.root == "item" else f"files.{name}"
    if at[-1] == "for_each":
        if count == "one" or rest:
            remedy = "for_each needs a list; name an input that is an array of files"
            report.error("invalid_path", at, f"{quote(reference.text)} is not a list; {remedy}")
        return
    if count == "several":
        if not rest or not is_index(rest[0]):
            remedy = f"write {quote(f'{stem}.0.text')}, or map over it with for_each"
            report.error("unknown_field", at, f"{quote(name)} is a list of files; {remedy}")
            return
        position = rest.pop(0)
        stem += "" if reference.root == "item" else f".{position}"
    if len(rest) != 1 or rest[0] not in _FIELDS:
        fields = f"write {quote(f'{stem}.text')}, or {', '.join(_FIELDS[1:])} in place of text"
        remedy = report.suggest(rest[0], _FIELDS, fields) if len(rest) == 1 else fields
        report.error(
            "unknown_field", at, f"{quote(reference.text)} is no field of a file; {remedy}"
        )


def check_file_block(path: str, at: Location, report: Report) -> None:
    from mobpack_runtime.documents.media_types import media_type_of
    from mobpack_runtime.files.attaching import check_attachable

    if not path:
        report.error("missing_field", (*at, "path"), "is missing; name an image or a PDF")
    if not path or "{{" in path:
        return
    try:
        check_attachable(quote(path), media_type_of(path, b""), 0)
    except InputError as error:
        report.error(error.code, (*at, "path"), str(error))


def check_own_folders(paths: Collection[str], report: Report) -> None:
    """`paths` are the pack's."""
    for folder in (IN, OUT):
        if found := next((path for path in paths if (path.lower() + "/").startswith(folder)), None):
            report.warning(
                "reserved_folder",
                (found,),
                f"{folder} is where a run has its own files, so tools and file blocks do not see "
                "this; move it, or leave it out of the pack",
            )

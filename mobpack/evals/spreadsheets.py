"""Cases as a spreadsheet saves them: a row for each, under a header that names its fields."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from mobpack.evals.cases import EvalCase, EvalExpectations, PlacedCase
from mobpack_runtime.errors import InputError
from mobpack_runtime.team import Team

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_OWN_FIELDS = ("id", "description", "flow", "approve")
_NOTES = ("note", "notes", "comment", "comments")
_BY_NAME = ("params", "files", "answers", "expect.outputs", "expect.files")
_CHECKS = [name for name in EvalExpectations.__struct_fields__ if name != "outputs"]
_PARAM = re.compile(r"\bparams\.([\w-]+)")

# Where a column's cells go in a case, such as ("expect", "result"). Empty for a column of notes.
Column = tuple[str, ...]


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Layout(NamedTuple):
    known_columns: int
    delimiter: str
    header: _Row


def cases_in_rows(text: str, teams: Sequence[Team]) -> Iterator[PlacedCase]:
    """Raises InputError, whose message starts with a line's number."""
    if not text.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    inputs = _inputs_of(teams)
    layout = _layout(text, inputs)
    columns = _columns(layout.header, inputs)
    for row in _rows(text, layout.delimiter, strict=True):
        if row.line > layout.header.line and row.cells != layout.header.cells:
            yield PlacedCase(_case(row, columns), f"line {row.line}", layout.delimiter)


def _inputs_of(teams: Sequence[Team]) -> dict[str, Column]:
    """By the name that a header may give without a prefix."""
    inputs: dict[str, Column] = {"prompt": ("params", "prompt")}
    for team in teams:
        used = _PARAM.findall(msgspec.json.encode([team.definition.flows, team.extension]).decode())
        declared = (team.input_schema or {}).get("properties", ())
        inputs |= {name: ("params", name) for name in (*used, *declared)}
        inputs |= {name: ("files", name) for name in team.extension.file_inputs}
    return inputs


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[_Row]:
    """Those that are not empty."""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'line {line}: a cell that starts with " must end with one, and have "" for any inside'
        ) from None


def _layout(text: str, inputs: dict[str, Column]) -> _Layout:
    """The delimiter that shows the most known names in the first row that has any."""
    found = []
    for delimiter in _DELIMITERS:
        for row in islice(_rows(text, delimiter, strict=False), _ROWS_ABOVE_HEADER):
            if known := sum(bool(_column(cell, inputs)) for cell in row.cells):
                found.append(_Layout(known, delimiter, row))
                break
    if not found:
        raise InputError(f"line 1: no row names the columns. {_choices(inputs)}")
    return max(found, key=lambda layout: (-layout.header.line, layout.known_columns))


def _column(heading: str, inputs: dict[str, Column]) -> Column | None:
    if heading in inputs:
        return inputs[heading]
    for table in _BY_NAME:
        for prefix in (f"{table}.", f"{table.removeprefix('expect.')}."):
            if heading.lower().startswith(prefix):
                return (*table.split("."), heading[len(prefix) :])
    plain = _plain(heading)
    for name, column in inputs.items():
        if _plain(name) == plain:
            return column
    if plain in _OWN_FIELDS:
        return (plain,)
    if plain.removeprefix("expect.") in _CHECKS:
        return ("expect", plain.removeprefix("expect."))
    return () if plain in _NOTES or plain.startswith("#") else None


def _plain(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.lower())


def _choices(inputs: dict[str, Column]) -> str:
    names = ", ".join([*inputs, *_OWN_FIELDS, *_CHECKS])
    return (
        f"A column is one of {names}, outputs.STEP, answers.STEP or params.NAME; "
        "start it with # to skip it"
    )


def _columns(header: _Row, inputs: dict[str, Column]) -> list[Column | None]:
    """None where a column has no name. A misspelt check must not pass for an input."""
    columns: list[Column | None] = []
    seen: set[Column] = set()
    for heading in header.cells:
        column = _column(heading, inputs) if heading else None
        if heading and column is None:
            raise InputError(
                f"line {header.line}: no column {heading!r} is known. {_choices(inputs)}"
            )
        if column in seen:
            raise InputError(f"line {header.line}: the column {heading!r} is there twice; drop one")
        if column:
            seen.add(column)
        columns.append(column)
    return columns


def _case(row: _Row, columns: list[Column | None]) -> EvalCase:
    try:
        return msgspec.convert(_fields(row.cells, columns), EvalCase, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"line {row.line}: {error}") from None


def _fields(cells: list[str], columns: list[Column | None]) -> dict[str, Any]:
    """Raises ValueError."""
    fields: dict[str, Any] = {}
    for number, cell in enumerate(cells):
        column = columns[number] if number < len(columns) else None
        if cell and column is None:
            raise ValueError(
                f"cell {number + 1} has no heading; give it one, or put quotes round a cell that "
                "holds the delimiter"
            )
        if cell and column == ("expect", "files"):
            written = fields.setdefault("expect", {}).setdefault("files", {})
            for name in _lines(cell):
                written.setdefault(name, "")
        elif cell and column:
            table = fields
            for key in column[:-1]:
                table = table.setdefault(key, {})
            table[column[-1]] = _value(column, cell)
    return fields


def _lines(cell: str) -> list[str]:
    return [line.strip() for line in cell.split("\n") if line.strip()]


def _value(column: Column, cell: str) -> object:
    match column:
        case ("files", _) | ("expect", "result_contains"):
            return _lines(cell)
        case ("expect", "tools_called" | "tools_not_called") | ("approve",):
            return re.findall(r"[^\s,;]+", cell)
        case ("expect", "max_tokens" | "max_model_calls") if not cell.isdecimal():
            raise ValueError(f"{column[-1]} is {cell!r}; write it with digits only")
        case ("expect", "status"):
            return cell.lower()
        case ("expect", "files", _):
            return "" if cell == "*" else cell
        case ("expect", "result_schema"):
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(cell)
    return cell

"""A cell's text as the value that it stands for, which only its use can tell."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, structs

from mobpack.evals.cases import EvalExpectations, PlacedCase
from mobpack_runtime.errors import InputError
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.typed_params import typed_params, typed_value
from mobpack_runtime.schemas import validator_of
from mobpack_runtime.team import Team

_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_BOOLEANS = {"TRUE": "true", "FALSE": "false", "True": "true", "False": "false"}


def params_in_cells(team: Team, placed: PlacedCase) -> dict[str, Any]:
    """They are read as values on a command line are, but a prompt is text. Raises InputError."""
    cells = placed.case.params
    declared = (team.input_schema or {}).get("properties", {})
    texts = {name: cell for name, cell in cells.items() if name != "prompt"}
    for name, cell in texts.items():
        texts[name] = _as_json_spells(declared.get(name), cell)
    values = typed_params(team.input_schema, texts)
    for name, value in values.items():
        # Semicolons are the mark of a country where a point groups thousands.
        if placed.delimiter == ";" and type(value) is float and _GROUPED.fullmatch(texts[name]):
            raise InputError(
                f"{name} is {texts[name]}, whose point may group thousands; leave the point out, "
                "or for a fraction save the file with commas"
            )
    return cells | values


def answer_in_cell(schema: dict[str, Any], cell: str) -> object:
    return typed_value(validator_of(schema), _as_json_spells(schema, cell))


def _as_json_spells(schema: object, cell: str) -> str:
    is_boolean = isinstance(schema, dict) and schema.get("type") == "boolean"
    return _BOOLEANS.get(cell, cell) if is_boolean else cell


def as_the_run_types_them(expect: EvalExpectations, report: RunReport) -> EvalExpectations:
    return structs.replace(
        expect,
        result=UNSET if expect.result is UNSET else _like(report.result, expect.result),
        outputs={
            step: _like(report.outputs.get(step), cell) for step, cell in expect.outputs.items()
        },
    )


def _like(actual: object, cell: str) -> object:
    if isinstance(actual, str):
        return actual if actual.strip() == cell else cell  # a cell has no space at its ends
    with suppress(ValueError, RecursionError):
        value = msgspec.json.decode(_BOOLEANS.get(cell, cell))
        is_same_number = {type(value), type(actual)} == {int, float} and value == actual
        return actual if is_same_number else value
    return cell

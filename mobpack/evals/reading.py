"""Reading cases from JSON Lines, CSV or a program's own list. All raise InputError."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from mobpack.evals.cases import EvalCase, PlacedCase
from mobpack.evals.spreadsheets import cases_in_rows
from mobpack_runtime.documents.text import read_text
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.evals import MAX_CASES_BYTES
from mobpack_runtime.schemas import check_schema
from mobpack_runtime.team import Team

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DECODER = msgspec.json.Decoder(EvalCase)


def read_cases(path: Path, teams: Sequence[Team]) -> list[PlacedCase]:
    """Also raises OSError."""
    with path.open("rb") as file:
        data = file.read(MAX_CASES_BYTES + 1)
    if len(data) > MAX_CASES_BYTES:
        raise InputError(f"{path} is over {MAX_CASES_BYTES >> 20} MiB; split it", code="bad_cases")
    return parse_cases(str(path), data, teams)


def parse_cases(name: str, data: bytes, teams: Sequence[Team]) -> list[PlacedCase]:
    if data.startswith(_WORKBOOK_STARTS):
        raise InputError(f"{name} is a workbook; save it as CSV", code="bad_cases")
    text = read_text(name, io.BytesIO(data))
    is_json = name.lower().endswith((".jsonl", ".ndjson", ".json")) or text.lstrip()[:1] == "{"
    return _checked(name, _cases_in_lines(text) if is_json else cases_in_rows(text, teams))


def listed_cases(given: Iterable[Mapping[str, Any]]) -> list[PlacedCase]:
    def placed() -> Iterator[PlacedCase]:
        for number, fields in enumerate(given, 1):
            try:
                case = _DECODER.decode(msgspec.json.encode(fields))
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"case {number}: {error}") from None
            yield PlacedCase(case, f"case {number}")

    return _checked("cases", placed())


def _cases_in_lines(text: str) -> Iterator[PlacedCase]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            case = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"line {number}: {error}. Each line is one whole JSON object, with any of: "
                f"{', '.join(EvalCase.__struct_fields__)}"
            ) from None
        yield PlacedCase(case, f"line {number}")


def _checked(name: str, found: Iterator[PlacedCase]) -> list[PlacedCase]:
    try:
        cases = list(found)
        places: dict[str, str] = {}
        for placed in cases:
            _check(placed, places)
    except InputError as error:
        raise InputError(f"{name}, {error}", code="bad_cases") from None
    if not cases:
        raise InputError(f"{name} has no cases; add one", code="bad_cases")
    return cases


def _check(placed: PlacedCase, places_by_id: dict[str, str]) -> None:
    case_id = str(placed.case.id)
    if case_id and (first := places_by_id.setdefault(case_id, placed.place)) != placed.place:
        raise InputError(f"{placed.place}: {first} has the id {case_id!r} too; change one")
    if (schema := placed.case.expect.result_schema) is not None:
        try:
            check_schema(schema)
        except InputError as error:
            raise InputError(f"{placed.place}: result_schema is {error}") from None

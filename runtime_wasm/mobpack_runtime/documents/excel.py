"""Excel, sheet by sheet, with a line for each row."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any, BinaryIO

from openpyxl import load_workbook

from mobpack_runtime.documents import problems
from mobpack_runtime.documents.document import Part, Place, table_row

# It warns of what it would lose on saving, and nothing is saved.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


def excel_parts(name: str, file: BinaryIO, max_chars: int) -> Iterator[Part]:
    """A part for each sheet that holds anything. Raises InputError."""
    chars = 0
    with (
        closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as values,
        closing(load_workbook(file, read_only=True, keep_links=False)) as formulas,
    ):
        for sheet in values.worksheets:
            lines = []
            for line in filter(None, _rows(sheet, formulas[sheet.title])):
                chars += len(line)
                if chars > max_chars:
                    raise problems.too_long(name, max_chars)
                lines.append(line)
            if lines:
                rows = "\n".join(lines)
                yield Part(f"# {sheet.title}\n\n{rows}\n\n", Place(sheet=sheet.title))


def _rows(values: Any, formulas: Any) -> Iterator[str]:
    """A formula stands in for its result where the program that wrote the file stored none."""
    for sheet in values, formulas:
        sheet.reset_dimensions()  # some programs state them wrongly
    for cells, written in zip(values.rows, formulas.values, strict=True):
        yield table_row(map(_shown, cells, written))


def _shown(cell: Any, written: object) -> str:
    value = cell.value
    match value:
        case None:
            has_result = cell.data_type == "str"  # which is empty text
            return written if isinstance(written, str) and not has_result else ""
        case bool():
            return str(value).upper()
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case int() | float() if cell.number_format.endswith("0%"):
            return f"{value * 100:.15g}%"
        case int() if set(cell.number_format) == {"0"}:  # such as a postal code
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # as many digits as Excel keeps
    return str(value)

"""Keeping text in a CSV file from being run as a formula by whatever opens it."""

import re

_SEPARATORS = ",;\t"
_NUMBER = re.compile(r'[+-]?[0-9.,]*(?:[eE][+-]?[0-9]+)?%?"?\s*')
_FORMULA_START = re.compile(r'(\ufeff?"?)(\s*[=+\-@\uff1d\uff0b\uff0d\uff20].*)', re.DOTALL)
# A program that splits at another separator would find a formula here.
_FORMULA_WITHIN = re.compile(r'([,;\t\r\n]"{0,2})(?==|[+\-@][^\s,;]*[(|!])')


def without_formulas(text: str) -> str:
    """An apostrophe goes before each cell that would be one. Numbers and all else stay."""
    first_line = text.partition("\n")[0]
    separator = max(_SEPARATORS, key=first_line.count)
    rest = rf"[^{separator}\r\n]"
    cell = re.compile(rf'\ufeff?"[^"]*+(?:""[^"]*+)*+"?{rest}*+|{rest}++')
    return cell.sub(lambda found: _as_text(found[0]), text)


def _as_text(cell: str) -> str:
    cell = _FORMULA_WITHIN.sub(r"\1'", cell)
    start = _FORMULA_START.match(cell)
    if start is None or _NUMBER.fullmatch(start[2].lstrip()):
        return cell
    return f"{start[1]}'{start[2]}"

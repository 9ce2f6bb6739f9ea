"""The one-line form of a condition: `PATH`, `not PATH`, or `PATH == VALUE` and its kin."""

import re
from typing import Any

import msgspec

from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.types import Condition, Eq, Gt, In, Lt, Not, Or

_TEST = r"(not\s+)?([^\s=!<>{}]+)(?:\s*(==|!=|>=|<=|>|<)\s*(\S.*))?"


def compile_condition(written: Condition | str, at: Location, report: Report) -> Condition:
    if not isinstance(written, str):
        return written
    try:
        return _parse(written.strip())
    except ValueError:
        report.error(
            "invalid_condition",
            at,
            f"{quote(written)} is not a test; write PATH, not PATH, or PATH then one of "
            "== != > >= < <= then a number, true, false, null or text in quotes",
        )
        report.unreadable(at)
        return Eq("params", True)


def _parse(text: str) -> Condition:
    if (parts := re.fullmatch(_TEST, text)) is None:
        raise ValueError(text)
    negated, path, operator, literal = parts.groups()
    test: Condition = Eq(path, True)
    if operator:
        value = _value(literal)
        if operator[0] in "<>" and type(value) not in (int, float, str):
            raise ValueError(text)
        equal = _equal(path, value)
        above = Gt(path, value)
        below = Lt(path, value)
        tests: dict[str, Condition] = {
            "==": equal,
            "!=": Not(equal),
            ">": above,
            "<": below,
            ">=": Or([above, equal]),
            "<=": Or([below, equal]),
        }
        test = tests[operator]
    return Not(test) if negated else test


def _value(literal: str) -> object:
    if re.fullmatch("'[^']*'", literal):
        return literal[1:-1]
    return msgspec.json.decode(literal, type=bool | int | float | str | None)


def _equal(path: str, value: Any) -> Condition:
    # `eq` tells 7 from 7.0, and a model may write either.
    if type(value) in (int, float) and abs(value) < 2**53 and value == int(value):
        return In(path, [int(value), float(value)])
    return Eq(path, value)

"""Walks plain data beside its type, to report every wrong type and unknown key in one pass.

Recursion is safe here: documents come through `plain_table`, which limits their depth.
"""

from functools import cache
from typing import Any, NamedTuple

from msgspec import inspect as types

from mobpack_runtime.team.definition.diagnostics import Location, Report, quote

_MISFIT = object()


class _Kind(NamedTuple):
    takes: tuple[type, ...]
    name: str  # in a message


_KINDS: dict[type[types.Type], _Kind] = {
    types.StrType: _Kind((str,), "text in quotes"),
    types.LiteralType: _Kind((str,), ""),
    types.BoolType: _Kind((bool,), "true or false"),
    types.IntType: _Kind((int,), "a whole number"),
    types.FloatType: _Kind((float, int), "a number"),
    types.ListType: _Kind((list, tuple), "a list, written [...]"),
    types.VarTupleType: _Kind((list, tuple), "a list, written [...]"),
    types.DictType: _Kind((dict,), "a table"),
    types.StructType: _Kind((dict,), "a table"),
    types.NoneType: _Kind((type(None),), ""),
}
_type_info = cache(types.type_info)


def repair(table: dict[str, Any], kind: Any, at: Location, report: Report) -> object:
    """A copy of `table` that converts to `kind`, with blanks in place of what was reported."""
    root = _type_info(kind)
    return _Walk(root, report).fit_or_blank(table, root, at)


def _options(kind: types.Type) -> tuple[types.Type, ...]:
    if isinstance(kind, types.Metadata):
        return _options(kind.type)
    if isinstance(kind, types.UnionType):
        return tuple(option for member in kind.types for option in _options(member))
    return (kind,)


def _field_names(kind: types.Type) -> list[str]:
    tables = [option for option in _options(kind) if isinstance(option, types.StructType)]
    return [field.name for table in tables for field in table.fields]


def _name(kind: types.Type) -> str:
    if isinstance(kind, types.LiteralType):
        return "one of " + ", ".join(map(str, kind.values))
    if isinstance(kind, types.IntType) and kind.ge is not None:
        span = f"{kind.ge} or more" if kind.le is None else f"from {kind.ge} to {kind.le}"
        return f"a whole number, {span}"
    return _KINDS[type(kind)].name if type(kind) in _KINDS else "a value"


def _expected(kind: types.Type) -> str:
    return " or ".join(dict.fromkeys(filter(None, map(_name, _options(kind)))))


def _shown(value: object) -> str:
    match value:
        case dict():
            return "a table"
        case list() | tuple():
            return "a list"
        case str():
            return quote(value)
    return "null" if value is None else str(value).lower()


def _blank(kind: types.Type) -> object:
    match first := _options(kind)[0]:
        case types.StructType():
            tag = {first.tag_field: first.tag} if first.tag_field else {}
            return tag | {f.name: _blank(f.type) for f in first.fields if f.required}
        case types.LiteralType():
            return first.values[0]
        case types.IntType():
            return first.ge or 0
        case types.AnyType():
            return None
    return _KINDS[type(first)].takes[0]()


class _Walk:
    def __init__(self, root: types.Type, report: Report) -> None:
        self._root = root
        self._report = report

    def fit_or_blank(self, value: object, kind: types.Type, at: Location) -> object:
        fitted = self._fit(value, kind, at)
        return _blank(kind) if fitted is _MISFIT else fitted

    def _refuse(self, code: str, at: Location, message: str) -> object:
        self._report.error(code, at, message)
        self._report.unreadable(at)
        return _MISFIT

    def _fit(self, value: Any, kind: types.Type, at: Location) -> object:
        options = _options(kind)
        if isinstance(options[0], types.AnyType):
            return value
        fitting = [option for option in options if type(value) in _KINDS[type(option)].takes]
        match fitting[0] if fitting else None:
            case None:
                code = "invalid_type"
            case types.StructType():
                return self._table(value, fitting, at)
            case types.DictType(value_type=item):
                return {key: self.fit_or_blank(v, item, (*at, key)) for key, v in value.items()}
            case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
                items = [self._fit(v, item, (*at, n)) for n, v in enumerate(value)]
                if isinstance(item, types.LiteralType):  # any blank would mean something
                    return [v for v in items if v is not _MISFIT]
                return [_blank(item) if v is _MISFIT else v for v in items]
            case types.LiteralType(values=values) if value not in values:
                code = "invalid_value"
            case types.IntType(ge=low, le=high) if (low is not None and value < low) or (
                high is not None and value > high
            ):
                code = "invalid_value"
            case _:
                return value
        return self._refuse(code, at, f"must be {_expected(kind)}, not {_shown(value)}")

    def _table(self, table: dict[str, Any], options: list[Any], at: Location) -> object:
        kind: types.StructType = options[0]
        fitted: dict[str, object] = {}
        if tag_field := kind.tag_field:
            tag = table.get(tag_field)
            tags = [option.tag for option in options]
            if tag not in tags:
                wanted = f"'{tag_field}' must be one of {', '.join(tags)}"
                return self._refuse("invalid_value", at, f"{wanted}, not {_shown(tag)}")
            kind = options[tags.index(tag)]
            fitted[tag_field] = tag
        fields = {field.name: field for field in kind.fields}
        for key, value in table.items():
            if key in fields:
                if (item := self._fit(value, fields[key].type, (*at, key))) is not _MISFIT:
                    fitted[key] = item
            elif key != tag_field:
                self._unknown_key(key, kind, table, at)
        for name, field in fields.items():
            if field.required and name not in fitted:
                self._refuse("missing_key", (*at, name), f"is missing; add {_expected(field.type)}")
                fitted[name] = _blank(field.type)
        return fitted

    def _unknown_key(
        self, key: str, kind: types.StructType, table: dict[str, Any], at: Location
    ) -> None:
        report = self._report
        names = _field_names(kind)
        refused = report.strict or kind.forbid_unknown_fields
        inner = [field.name for field in kind.fields if key in _field_names(field.type)]
        meant = report.closest(key, [name for name in names if name not in table])
        needed = any(field.name == meant and field.required for field in kind.fields)
        if inner and not needed:
            remedy = f"it belongs inside '{inner[0]}'"
        elif key in _field_names(self._root) and not needed:
            remedy = "it belongs at the top level, in TOML above the first [table]"
        elif meant:
            remedy = f"did you mean '{meant}'?"
            if refused:
                report.unreadable((*at, meant))
        else:
            remedy = f"remove it or use one of {', '.join(names)}"
        if refused:
            report.error("unknown_key", (*at, key), f"unknown key; {remedy}")
        else:
            report.warning("unknown_key", (*at, key), f"unknown key, which is ignored; {remedy}")

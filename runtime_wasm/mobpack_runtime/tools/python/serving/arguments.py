"""From JSON that fits a tool's schema to the types that its parameters are annotated with.

Whatever is written with Pydantic is handed to Pydantic, which the pack's code has imported.
"""

import dataclasses
import datetime
import enum
import inspect
import json
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import PurePath
from typing import Any

_NUMBER = r"(\d+(?:\.\d+)?)"
_DURATION = rf"(-?)P(?=.)(?:{_NUMBER}W)?(?:{_NUMBER}D)?(?:T(?=.)(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"  # noqa: E501
_UNITS = ("weeks", "days", "hours", "minutes", "seconds")

_adapters: dict[int, tuple[Any, Any]] = {}  # by a hint's id; the hint is kept, so that this holds


class InvalidArgumentsError(Exception):
    pass


class Parameters:
    def __init__(self, function: Callable[..., Any], names: dict[str, Any]) -> None:
        # Only the parameters' types, since the result's may be imported for a checker alone.
        parameters = inspect.signature(function).parameters.values()
        written = {p.name: Any if p.annotation is p.empty else p.annotation for p in parameters}
        self._hints = typing.get_type_hints(
            types.SimpleNamespace(__annotations__=written), names, include_extras=True
        )
        self._fields: dict[str, Any] = {}  # those of Pydantic that hold a parameter's default
        for parameter in parameters:
            name = parameter.name
            if _is_field(parameter.default):
                self._hints[name] = typing.Annotated[self._hints[name], parameter.default]
            elif parameter.default is not parameter.empty:
                continue
            for note in filter(_is_field, getattr(self._hints[name], "__metadata__", ())):
                if not note.is_required():
                    self._fields[name] = note

    def fill(self, given: dict[str, Any]) -> dict[str, Any]:
        """Raises InvalidArgumentsError."""
        arguments = {
            name: field.get_default(call_default_factory=True)
            for name, field in self._fields.items()
            if name not in given
        }
        for name in given.keys() & self._hints.keys():
            try:
                arguments[name] = typed(given[name], self._hints[name])
            except (TypeError, ValueError, ArithmeticError) as error:
                raise InvalidArgumentsError(_explained(name, error)) from None
        return arguments


def _is_field(value: object) -> bool:
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(value, fields.FieldInfo)


def _explained(name: str, error: Any) -> str:
    if not hasattr(error, "errors"):
        return f"{name}: {error}"
    return "; ".join(
        f"{'.'.join(map(str, [name, *problem['loc']]))}: {problem['msg']}"
        for problem in error.errors()
    )


def _is_for_pydantic(hint: Any) -> bool:
    if "pydantic" not in sys.modules:
        return False
    if typing.get_origin(hint) is typing.Annotated:
        owners = (type(note).__module__.partition(".")[0] for note in hint.__metadata__)
        return any(owner in ("pydantic", "annotated_types") for owner in owners)
    marks = ("__get_pydantic_core_schema__", "__pydantic_validator__")
    return isinstance(hint, type) and any(hasattr(hint, mark) for mark in marks)


def _validated(value: Any, hint: Any) -> Any:
    if id(hint) not in _adapters:
        _adapters[id(hint)] = hint, sys.modules["pydantic"].TypeAdapter(hint)
    # As JSON, since a strict model takes a date or a tuple from nothing else.
    return _adapters[id(hint)][1].validate_json(json.dumps(value))


@cache
def _fields_of(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind, include_extras=True)


def typed(value: Any, hint: Any) -> Any:
    """JSON that fits a hint's schema, as the hinted type. Raises TypeError or ValueError."""
    hint = getattr(hint, "__value__", hint)  # of a `type` statement
    kind = typing.get_origin(hint) or hint
    inner = typing.get_args(hint)
    if kind in (Any, object):
        return value
    if _is_for_pydantic(hint):
        return _validated(value, hint)
    if getattr(kind, "_name", "") in ("Required", "NotRequired") or kind is typing.Annotated:
        return typed(value, inner[0])
    if kind in (typing.Union, types.UnionType):
        return _first_fit(value, hint)
    if kind is typing.Literal:
        return inner[inner.index(value)]
    if kind in (datetime.date, datetime.datetime, datetime.time):
        return kind.fromisoformat(value)
    if kind is datetime.timedelta:
        return _duration(value)
    if issubclass(kind, enum.Enum):
        return kind(value)
    if issubclass(kind, PurePath) or kind.__name__ in ("Decimal", "UUID"):
        if type(value) in (str, int, float):
            return kind(str(value))
    elif dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__"):
        fields = _fields_of(kind)
        if isinstance(value, dict) and value.keys() <= fields.keys():
            return kind(**{name: typed(item, fields[name]) for name, item in value.items()})
    elif isinstance(value, dict) and issubclass(kind, Mapping):
        return {name: typed(item, inner[1] if inner else Any) for name, item in value.items()}
    elif isinstance(value, list) and (kind in (tuple, set, frozenset) or issubclass(list, kind)):
        items = [typed(item, inner[0] if inner else Any) for item in value]
        return kind(items) if kind in (tuple, set, frozenset) else items
    elif type(value) is kind:
        return value
    elif {type(value), kind} == {int, float} and (kind is float or value.is_integer()):
        return kind(value)
    raise TypeError(f"{value!r} is not {hint}")


def _first_fit(value: Any, union: Any) -> Any:
    refusal: Exception | None = None  # a validator's own words say more than "it is no None"
    for option in sorted(typing.get_args(union), key=lambda option: option is not type(value)):
        try:
            return typed(value, option)
        except (ValueError, ArithmeticError) as error:
            refusal = refusal or error
        except TypeError:
            continue
    raise refusal or TypeError(f"{value!r} is not {union}")


def _duration(text: str) -> datetime.timedelta:
    if not (found := re.fullmatch(_DURATION, text)):
        raise ValueError(f"{text!r} is not an ISO 8601 duration in weeks or less, such as P1DT2H")
    sign, *amounts = found.groups("0")
    span = datetime.timedelta(**dict(zip(_UNITS, map(float, amounts), strict=True)))
    return -span if sign else span

"""Runs beside a pack's code, in a child process or a second worker, on the standard library alone.

The working directory holds the pack's files. Each request is a line of JSON and gets one line back:

    {"function": "FILE:NAME"}                               imports it
    {"function": "FILE:NAME", "arguments": {}, "key": ""}   calls it
    {"text": "", "is_json": false} or {"error": ""}         the answer to either
"""

import dataclasses
import datetime
import enum
import importlib
import inspect
import json
import os
import sys
import traceback
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

KEY_PARAMETER = "call_key"


def import_place(path: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """The folder to import a file from, which is the nearest that is no package, and its name."""
    *folders, name = path.removesuffix("/__init__.py").removesuffix(".py").split("/")
    while folders and exists("/".join([*folders, "__init__.py"])):
        name = f"{folders.pop()}.{name}"
    return "".join(f"{folder}/" for folder in folders), name


class Server:
    def __init__(self, functions: list[str], max_answer_bytes: int) -> None:
        self._root = self._folder = Path.cwd()
        self._max_answer_bytes = max_answer_bytes
        self._loaded: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {}
        paths = [function.rpartition(":")[0] for function in functions]
        self._places = {path: import_place(path, lambda p: Path(p).exists()) for path in paths}
        folders = dict.fromkeys(["", *(folder for folder, _ in self._places.values())])
        sys.path += [str(self._root / folder) for folder in folders]

    def answer(self, line: str | bytes) -> str | Coroutine[Any, Any, str]:
        """A plain function is called outside any event loop, so that it may start its own."""
        try:
            request = json.loads(line)
            with suppress(OSError):  # a tool may not need its folder
                os.chdir(self._folder)  # wherever an earlier call went
            function, hints = self._load(request["function"])
            if "arguments" not in request:
                return self._text("")
            given = request["arguments"] | {KEY_PARAMETER: request["key"]}
            value = function(**{k: typed(v, hints[k]) for k, v in given.items() if k in hints})
            return self._awaited(value) if inspect.isawaitable(value) else self._text(value)
        except BaseException as error:
            return self._error(error)

    async def _awaited(self, value: Awaitable[object]) -> str:
        try:
            return self._text(await value)
        except BaseException as error:
            return self._error(error)

    def _load(self, reference: str) -> tuple[Callable[..., Any], dict[str, Any]]:
        if reference not in self._loaded:
            path, _, name = reference.rpartition(":")
            module = importlib.import_module(self._places[path][1])
            self._folder = Path.cwd()  # a module may choose another as it is imported
            if Path(getattr(module, "__file__", None) or "") != self._root / path:
                raise ImportError(f"another module has the name of {path}; rename that file")
            function = getattr(module, name)
            # Only the parameters' types, since the result's may be imported for a checker alone.
            parameters = inspect.signature(function).parameters.values()
            written = {p.name: Any if p.annotation is p.empty else p.annotation for p in parameters}
            hints = typing.get_type_hints(
                types.SimpleNamespace(__annotations__=written), vars(module)
            )
            self._loaded[reference] = function, hints
        return self._loaded[reference]

    def _text(self, value: object) -> str:
        is_json = not isinstance(value, str)
        if is_json:
            try:
                value = _dumps(value)
            except TypeError:  # `default` is not asked about keys; few results need this walk
                value = _dumps(_with_plain_keys(value))
        line = json.dumps({"text": value, "is_json": is_json}, ensure_ascii=False)
        if len(line.encode()) > self._max_answer_bytes:
            raise ValueError(f"the result has more than {self._max_answer_bytes:,} bytes")
        return line

    def _error(self, error: BaseException) -> str:
        text = "".join(traceback.format_exception_only(error)).strip()
        text = text[: self._max_answer_bytes // 16]  # so that it fits, however it is escaped
        place = ""  # the innermost one in the pack's own code
        for frame, number in traceback.walk_tb(error.__traceback__):
            file = Path(frame.f_code.co_filename)
            if file.is_relative_to(self._root):
                place = f" ({file.relative_to(self._root).as_posix()}, line {number})"
        text += place
        return json.dumps({"error": text.encode(errors="replace").decode()})


def typed(value: Any, hint: Any) -> Any:
    """JSON that fits a hint's schema, as the hinted type. Raises TypeError or ValueError."""
    hint = getattr(hint, "__value__", hint)  # of a `type` statement
    kind = typing.get_origin(hint) or hint
    inner = typing.get_args(hint)
    if kind in (Any, object):
        return value
    if kind is typing.Annotated:
        return typed(value, inner[0])
    if kind in (typing.Union, types.UnionType):
        for option in sorted(inner, key=lambda option: option is not type(value)):
            with suppress(TypeError, ValueError):
                return typed(value, option)
    elif kind is typing.Literal:
        return inner[inner.index(value)]
    elif kind in (datetime.date, datetime.datetime):
        return kind.fromisoformat(value)
    elif issubclass(kind, enum.Enum):
        return kind(value)
    elif dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__"):
        fields = typing.get_type_hints(kind)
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


def _dumps(value: object) -> str:
    return json.dumps(value, default=_plain, ensure_ascii=False, separators=(",", ":"))


def _with_plain_keys(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {_key(key): _with_plain_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_plain_keys(item) for item in value]
    return _with_plain_keys(_plain(value))


def _key(key: object) -> object:
    if isinstance(plain := _with_plain_keys(key), list | dict):
        raise TypeError(f"the result has a {type(key).__name__} as a key, which JSON cannot")
    return plain


def _plain(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if type(value).__name__ in ("Decimal", "UUID") or isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"the result holds a {type(value).__name__}, which JSON cannot")

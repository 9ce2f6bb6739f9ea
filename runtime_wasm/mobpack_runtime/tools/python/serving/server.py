"""Answers the runtime. Each request is a line of JSON, and gets one line back.

    {"function": "FILE:NAME"}                               imports it
    {"function": "FILE:NAME", "arguments": {}, "key": ""}   calls it
    {"place": [[PATH, OFFSET, BASE64 or null]]}             writes or removes files in out/
    {"fetch": PATH, "offset": 0, "size": 0}                 gives a piece of one, in base64

`tools.python.runners` has the fields of the answer. The working directory holds the pack's files.
"""

import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from .arguments import InvalidArgumentsError, Parameters
from .outputs import Outputs
from .results import Result
from .uses import FileUses

KEY_PARAMETER = "call_key"


def import_place(path: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """The folder to import a file from, which is the nearest that is no package, and its name."""
    *folders, name = path.removesuffix("/__init__.py").removesuffix(".py").split("/")
    while folders and exists("/".join([*folders, "__init__.py"])):
        name = f"{folders.pop()}.{name}"
    return "".join(f"{folder}/" for folder in folders), name


def import_folders(functions: list[str], exists: Callable[[str], bool]) -> list[str]:
    """Those of the pack that `import` searches."""
    places = (import_place(function.rpartition(":")[0], exists) for function in functions)
    return list(dict.fromkeys(["", *(folder for folder, _ in places)]))


class Server:
    def __init__(self, functions: list[str], max_answer_bytes: int) -> None:
        self._root = Path.cwd()
        self._folder = self._root
        self._max_answer_bytes = max_answer_bytes
        self._loaded: dict[str, tuple[Callable[..., Any], Parameters]] = {}
        sys.path += [str(self._root / each) for each in import_folders(functions, self._exists)]
        self._outputs = Outputs(self._root)
        self._uses = FileUses(self._root)
        sys.addaudithook(self._uses.hear)

    def answer(self, line: str | bytes) -> str | Coroutine[Any, Any, str]:
        """A plain function is called outside any event loop, so that it may start its own."""
        try:
            request = json.loads(line)
            if "arguments" in request:
                return self._call(request)
            if "fetch" in request:
                piece = self._outputs.fetch(request["fetch"], request["offset"], request["size"])
                return f'{{"text":"{piece}"}}'
            if "place" in request:
                self._outputs.place(request["place"])
            else:
                self._load(request["function"])
            return "{}"
        except BaseException as error:
            return json.dumps({"error": self._described(error)})

    def _exists(self, path: str) -> bool:
        return (self._root / path).exists()

    def _call(self, request: dict[str, Any]) -> str | Coroutine[Any, Any, str]:
        name = request["function"].rpartition(":")[2]
        self._uses.forget()
        try:
            function, parameters = self._load(request["function"])
            given = request["arguments"] | {KEY_PARAMETER: request["key"]}
            value = function(**parameters.fill(given))
            if inspect.isawaitable(value):
                return self._awaited(name, value)
            return self._success(name, value)
        except BaseException as error:
            return self._failure(error)

    async def _awaited(self, name: str, value: Awaitable[object]) -> str:
        try:
            return self._success(name, await value)
        except BaseException as error:
            return self._failure(error)

    def _load(self, reference: str) -> tuple[Callable[..., Any], Parameters]:
        with suppress(OSError):  # a tool may not need its folder
            os.chdir(self._folder)  # wherever an earlier call went
        if reference not in self._loaded:
            path, _, name = reference.rpartition(":")
            module = importlib.import_module(import_place(path, self._exists)[1])
            self._folder = Path.cwd()  # a module may choose another as it is imported
            if Path(getattr(module, "__file__", None) or "") != self._root / path:
                raise ImportError(f"another module has the name of {path}; rename that file")
            function = getattr(module, name)
            self._loaded[reference] = function, Parameters(function, vars(module))
        return self._loaded[reference]

    def _success(self, name: str, value: object) -> str:
        result = Result(self._root, name)
        is_json = not isinstance(value, str)
        text = result.as_json(value) if is_json else value
        changes = {
            path: None if size is None else [size, self._uses.kind_of(path)]
            for path, size in self._outputs.changes().items()
        }
        self._uses.has_written |= bool(changes)
        effects = {"changes": changes, "returned": result.files, "wrote": self._uses.has_written}
        answer = {"text": text, "is_json": is_json, "effects": effects}
        line = json.dumps(answer, ensure_ascii=False)
        if len(line.encode()) > self._max_answer_bytes:
            raise ValueError(f"the result has more than {self._max_answer_bytes:,} bytes")
        return line

    def _failure(self, error: BaseException) -> str:
        effects = {"wrote": self._uses.has_written or self._outputs.is_disturbed()}
        answer: dict[str, object] = {"error": self._described(error), "effects": effects}
        if isinstance(error, InvalidArgumentsError):
            answer["has_bad_arguments"] = True
        return json.dumps(answer)

    def _described(self, error: BaseException) -> str:
        if isinstance(error, InvalidArgumentsError):
            text = str(error)
        else:
            text = "".join(traceback.format_exception_only(error)).strip()
        text = text[: self._max_answer_bytes // 16]  # so that it fits, however it is escaped
        place = ""  # the innermost one in the pack's own code
        for frame, number in traceback.walk_tb(error.__traceback__):
            file = Path(frame.f_code.co_filename)
            if file.is_relative_to(self._root):
                place = f" ({file.relative_to(self._root).as_posix()}, line {number})"
        return (text + place).encode(errors="replace").decode()

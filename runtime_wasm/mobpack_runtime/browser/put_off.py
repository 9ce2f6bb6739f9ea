"""Library modules that a start imports and never uses. Each runs when it is first used instead.

Pyodide, asyncio and msgspec import much for the sake of sockets, threads, wheels and help texts,
which took a third of a start. Until the worker has started, an importer that takes a constant or a
function from one of these gets it from `_EARLY`, and the module stays unloaded. Some of
that repeats private parts of the pinned Pyodide.
"""

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


class _Later:
    """A function or class of a module, which is loaded at the first call."""

    def __init__(self, module: "ModuleType", name: str) -> None:
        self._module = module
        self._name = name

    def __call__(self, *arguments: object, **keywords: object) -> object:
        load(self._module)
        return getattr(self._module, self._name)(*arguments, **keywords)


def _evaluate(source: str, names: "dict[str, object] | None" = None) -> object:
    """All that Pyodide's start asks of `eval_code`: statements, and the value of the last."""
    statements, _, last = source.rpartition("; ")
    names = {} if names is None else names
    exec(statements, names)
    return eval(last, names)


def _import(name: str) -> object:
    __import__(name)
    return sys.modules[name]


class _Made:
    """A value that can be made only once it is asked for."""

    def __init__(self, make: "Callable[[], object]") -> None:
        self.make = make


class _Folder:
    def __init__(self, path: str) -> None:
        self._path = path

    def __str__(self) -> str:
        return self._path


def _base_policy() -> object:
    """Pyodide's policy extends the one for Unix, and uses nothing of it."""
    return sys.modules["asyncio.events"]._AbstractEventLoopPolicy


def _any_arguments() -> object:
    """The signature of every JavaScript function, which Pyodide works out with `inspect`."""
    core = sys.modules["_pyodide_core"]
    each = core.py2js_default
    positional = (0, (), (), each)
    keywords = ((), (), (), each)
    result = core.js2py_default_call_result
    return core.JsFuncSignature(_any_arguments, False, *positional, *keywords, result)


_LATER = object()
# So `asyncio` lacks the names of its loops, streams and subprocesses, which a page cannot have.
_NO_NAMES = {"__all__": ()}
_EARLY: "dict[str, dict[str, Any]]" = {
    "_colorize": {},
    "_pyodide._base": {"eval_code": _evaluate, "pyimport_impl": _import},
    "_pyodide.docstring": {"get_cmeth_docstring": lambda function: ""},
    "_pyodide.jsbind": {"default_signature": _Made(_any_arguments), "no_default": object()},
    "asyncio.base_events": _NO_NAMES,
    "asyncio.graph": _NO_NAMES,
    "asyncio.streams": _NO_NAMES,
    "asyncio.subprocess": _NO_NAMES,
    "asyncio.unix_events": _NO_NAMES | {"_DefaultEventLoopPolicy": _Made(_base_policy)},
    "concurrent.futures": {
        name: name for name in ("FIRST_COMPLETED", "FIRST_EXCEPTION", "ALL_COMPLETED")
    },
    "inspect": {"iscoroutinefunction": _LATER},
    "linecache": {},
    "locale": {},
    "logging": {"DEBUG": 10},
    "pyodide._package_loader": {
        "SITE_PACKAGES": _Folder("/lib/site-packages"),
        "DSO_DIR": _Folder("/usr/lib"),
        "init_loaded_packages": lambda: None,
    },
    "pyodide.code": {},
    "signal": {},
    "socket": {"AF_UNSPEC": 0, "AI_PASSIVE": 1},
    "subprocess": {"PIPE": -1},
    "threading": {"Lock": _thread.allocate_lock, "local": _thread._local},
    "traceback": {"extract_stack": _LATER, "print_exception": _LATER},
}

_unloaded: "dict[str, Callable[[ModuleType], None]]" = {}


def is_put_off(name: str) -> bool:
    return name in _EARLY


def put_off(module: "ModuleType", run: "Callable[[ModuleType], None]") -> None:
    """Call `run`, which gives the module its content, when something in it is first used."""
    name = module.__name__

    def first_use(attribute: str) -> object:
        if attribute in (early := _EARLY.get(name, {})):
            value = early[attribute]
            if isinstance(value, _Made):
                return value.make()
            return _Later(module, attribute) if value is _LATER else value
        if attribute == "__path__":  # the import system asks every module
            raise AttributeError(attribute)
        load(module)
        return getattr(module, attribute)

    _unloaded[name] = run
    module.__getattr__ = first_use  # type: ignore[method-assign]


def load(module: "ModuleType") -> None:
    """Raises ImportError if its bundle cannot be fetched, and then can be tried again."""
    if run := _unloaded.pop(module.__name__, None):
        first_use = vars(module).pop("__getattr__")
        try:
            run(module)
        except BaseException:
            _unloaded[module.__name__] = run
            vars(module)["__getattr__"] = first_use
            raise


def end() -> None:
    """From here on, whoever asks gets the real thing."""
    _EARLY.clear()

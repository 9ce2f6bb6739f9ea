"""Each method, with the authority that it needs, declared once."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, Literal, TypeVar

from msgspec import Struct

Scope = Literal[
    "list",
    "read_history",
    "subscribe_events",
    "send_command",
    "cancel",
    "retire",
    "wire_topology",
    "live",
    "admin_host",
    "admin_grants",
]
Surface = Literal["rpc", "cli", "rest", "mcp"]

EVERYWHERE: frozenset[Surface] = frozenset({"rpc", "cli", "rest", "mcp"})
OPERATORS: frozenset[Surface] = frozenset({"rpc", "cli"})
RPC_ONLY: frozenset[Surface] = frozenset({"rpc"})


class Params(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Method(Struct, frozen=True):
    name: str
    params: type[Params]
    scope: Scope
    surfaces: frozenset[Surface]
    handler: Callable[[Any, Any], Awaitable[object]]
    waits: bool  # it does little but wait, so it may be dropped when its caller has gone


_METHODS: dict[str, Method] = {}

# The module that declares the methods of each prefix. It is imported when one is first called.
_MODULES = {
    **dict.fromkeys(("pack", "run", "mob", "stream", "approval"), "methods"),
    **dict.fromkeys(("member", "live"), "members"),
    "identity": "identities",
    "grant": "grants",
    "workgraph": "workgraph",
    "schedule": "schedules",
    "host": "hosts",
}

H = TypeVar("H", bound=Callable[[Any, Any], Awaitable[object]])


def method(
    name: str,
    params: type[Params],
    scope: Scope,
    surfaces: frozenset[Surface] = EVERYWHERE,
    *,
    waits: bool = False,
) -> Callable[[H], H]:
    def register(handler: H) -> H:
        _METHODS[name] = Method(name, params, scope, surfaces, handler, waits)
        return handler

    return register


def find_method(name: str) -> Method | None:
    if name not in _METHODS and (module := _MODULES.get(name.partition("/")[0])):
        import_module(f"mobpack_runtime.rpc.{module}")
    return _METHODS.get(name)


def all_methods() -> dict[str, Method]:
    for module in _MODULES.values():
        import_module(f"mobpack_runtime.rpc.{module}")
    return _METHODS

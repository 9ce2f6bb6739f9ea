"""Each method, with the authority that it needs, declared once."""

from collections.abc import Awaitable, Callable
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
RPC_ONLY: frozenset[Surface] = frozenset({"rpc"})


class Params(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Method(Struct, frozen=True):
    name: str
    params: type[Params]
    scope: Scope
    surfaces: frozenset[Surface]
    handler: Callable[[Any, Any], Awaitable[object]]


METHODS: dict[str, Method] = {}

H = TypeVar("H", bound=Callable[[Any, Any], Awaitable[object]])


def method(
    name: str, params: type[Params], scope: Scope, surfaces: frozenset[Surface] = EVERYWHERE
) -> Callable[[H], H]:
    def register(handler: H) -> H:
        METHODS[name] = Method(name, params, scope, surfaces, handler)
        return handler

    return register

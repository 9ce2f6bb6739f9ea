"""Methods that do for a client what a service's tool does for a member."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from msgspec import Struct, defstruct, structs

from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import EVERYWHERE, Params, Scope, Surface, method


def forward(
    service: Callable[[Connection, str], Awaitable[object]],
    name: str,
    action: Callable[..., Awaitable[object]],
    arguments: type[Struct],
    scope: Scope,
    about: str,
    *,
    under: str | None = None,
    surfaces: frozenset[Surface] = EVERYWHERE,
) -> None:
    """Declare a method that takes `mob_id` and `arguments`, and calls `action` on the service."""
    params = defstruct(
        arguments.__name__,
        [("mob_id", str)],
        bases=(arguments,),
        kw_only=True,
        frozen=True,
        forbid_unknown_fields=True,
    )

    async def handle(c: Connection, p: Any) -> object:
        fields = structs.asdict(p)
        result = await action(await service(c, fields.pop("mob_id")), **fields)
        return result if under is None else {under: result}

    handle.__doc__ = about
    method(name, cast(type[Params], params), scope, surfaces)(handle)

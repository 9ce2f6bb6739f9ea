"""Methods that do for a client what a service's tool does for a member."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct, defstruct, structs

from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import EVERYWHERE, Result, Scope, Surface, method


def forward(
    service: Callable[[Connection, str], Awaitable[object]],
    name: str,
    action: Callable[..., Awaitable[object]],
    arguments: type[Struct],
    result: Any,
    scope: Scope,
    about: str,
    *,
    surfaces: frozenset[Surface] = EVERYWHERE,
) -> None:
    """Declare a method that takes `mob_id` and `arguments`, and calls `action` on the service.

    `result` is the type that the action returns, or a `Result` with one field to hold that.
    """
    params = defstruct(
        arguments.__name__,
        [("mob_id", str)],
        bases=(arguments,),
        kw_only=True,
        frozen=True,
        forbid_unknown_fields=True,
    )
    is_wrapped = result is not None and issubclass(result, Result)

    async def handle(c: Connection, p: Any) -> object:
        fields = structs.asdict(p)
        returned = await action(await service(c, fields.pop("mob_id")), **fields)
        return result(returned) if is_wrapped else returned

    handle.__doc__ = about
    handle.__annotations__ = {"p": params, "return": result}
    method(name, scope, surfaces)(handle)

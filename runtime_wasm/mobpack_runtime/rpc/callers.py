"""The method that tells a client who it is, and what it may do."""

from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import OPERATORS, Params, Result, Scope, all_methods, method


class Caller(Result, kw_only=True):
    principal: str | None  # None for the owner
    scopes: list[Scope] | None
    methods: list[str]
    expires_at_ms: int | None


@method("initialize", None, OPERATORS, guests=True)
async def initialize(c: Connection, _: Params) -> Caller:
    """Who the caller is, and the methods that it may call."""
    return Caller(
        principal=c.principal,
        scopes=None if c.scopes is None else sorted(c.scopes),
        methods=[name for name, each in all_methods().items() if c.may_call(each)],
        expires_at_ms=c.expires_at_ms,
    )

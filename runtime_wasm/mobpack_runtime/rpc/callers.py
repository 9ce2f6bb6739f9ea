"""The method that tells a client who it is, and what it may do."""

from mobpack_runtime.engine.grants.budget import Used
from mobpack_runtime.limits.grants import GrantLimits
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import OPERATORS, Params, Result, Scope, all_methods, method


class Caller(Result, kw_only=True):
    principal: str | None  # None for the owner
    scopes: list[Scope] | None
    methods: list[str]
    expires_at_ms: int | None
    limits: GrantLimits | None
    used: Used | None


@method("initialize", None, OPERATORS, guests=True)
async def initialize(c: Connection, _: Params) -> Caller:
    """Who the caller is, the methods that it may call, and its grant's limits and use."""
    budget = c.grant_budget
    return Caller(
        principal=c.principal,
        scopes=None if c.scopes is None else sorted(c.scopes),
        methods=[name for name, each in all_methods().items() if c.may_call(each)],
        expires_at_ms=c.expires_at_ms,
        limits=budget.limits if budget else None,
        used=await budget.used() if budget else None,
    )

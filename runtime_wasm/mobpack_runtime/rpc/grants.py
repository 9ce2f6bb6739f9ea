"""Scopes for principals other than the owner. Each grant is stored under its token's hash."""

import asyncio
import hashlib
import secrets
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Meta, Struct, structs

from mobpack_runtime.errors import InputError, RefusedError
from mobpack_runtime.limits.runs import MAX_IDENTITY_CHARS
from mobpack_runtime.limits.server import MAX_GRANTS
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Index, OfMob
from mobpack_runtime.rpc.table import OPERATORS, Result, Scope, method
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import decode, encode

Principal = Annotated[str, Meta(min_length=1, max_length=MAX_IDENTITY_CHARS)]


class Access(Struct, frozen=True):
    principal: str
    scopes: list[Scope]
    expires_at_ms: int | None


class Add(OfMob, frozen=True):
    principal: Principal
    scopes: Annotated[list[Scope], Meta(min_length=1)]
    expires_at_ms: Index | None = None


class Revoke(OfMob, frozen=True):
    principal: Principal
    scopes: list[Scope] | None = None


class GrantAdded(Result):
    grant: Access
    token: str


class GrantRevoked(Result):
    removed: bool


class GrantList(Result):
    grants: list[Access]


_ACCESS = msgspec.json.Decoder(Access)

_LOCKS: WeakKeyDictionary[MobLog, asyncio.Lock] = WeakKeyDictionary()


def _changing(log: MobLog) -> asyncio.Lock:
    """A change reads before it writes, so two at once could bring a revoked scope back."""
    return _LOCKS.setdefault(log, asyncio.Lock())


def _key(mob_id: str, token: bytes) -> str:
    return f"{mob_prefix(mob_id)}grant/{hashlib.sha256(token).hexdigest()}"


async def grant_of(runtime: Runtime, mob_id: str, token: bytes) -> Access | None:
    """None if the token is unknown, revoked or expired."""
    key = _key(mob_id, token)
    if (stored := await runtime.store.get(key)) is None:
        return None
    grant = decode(_ACCESS, stored, key)
    expiry = grant.expires_at_ms
    return grant if expiry is None or expiry > runtime.setup.clock() * 1000 else None


async def _stored(log: MobLog) -> dict[str, Access]:
    await log.journal.sync()
    found = await log.journal.store.scan(log.prefix + "grant/")
    return {key: decode(_ACCESS, value, key) for key, value in found}


@method("grant/add", "admin_grants", OPERATORS)
async def add(c: Connection, p: Add) -> GrantAdded:
    """Give a principal scopes and a new token, in place of any that it had."""
    for scope in p.scopes:
        c.require_scope(scope)
    expiry = p.expires_at_ms
    if c.expires_at_ms is not None and (expiry is None or expiry > c.expires_at_ms):
        raise RefusedError("a grant cannot outlast that of its giver", code="grant_too_long")
    mob = (await c.runtime.mob(p.mob_id)).context
    grant = Access(p.principal, sorted({*p.scopes}), expiry)
    token = secrets.token_urlsafe(32)
    async with _changing(mob.log):
        stored = await _stored(mob.log)
        replaced = [key for key, old in stored.items() if old.principal == p.principal]
        if not replaced and len(stored) >= MAX_GRANTS:
            raise InputError(f"a mob may have {MAX_GRANTS} grants", code="too_many_grants")
        for key in replaced:
            mob.log.journal.put(key, None)
        mob.log.journal.put(_key(mob.id, token.encode()), encode(grant))
    await mob.log.journal.sync()
    return GrantAdded(grant=grant, token=token)


@method("grant/revoke", "admin_grants", OPERATORS)
async def revoke(c: Connection, p: Revoke) -> GrantRevoked:
    """Take some of a principal's scopes away, or all."""
    mob = (await c.runtime.mob(p.mob_id)).context
    removed = False
    async with _changing(mob.log):
        for key, grant in (await _stored(mob.log)).items():
            left = [s for s in grant.scopes if p.scopes is not None and s not in p.scopes]
            if grant.principal == p.principal and left != grant.scopes:
                kept = encode(structs.replace(grant, scopes=left)) if left else None
                mob.log.journal.put(key, kept)
                removed = True
    await mob.log.journal.sync()
    return GrantRevoked(removed)


@method("grant/list", "admin_grants", OPERATORS)
async def list_grants(c: Connection, p: OfMob) -> GrantList:
    """A mob's grants, expired ones too."""
    stored = await _stored((await c.runtime.look_at(p.mob_id)).log)
    return GrantList(sorted(stored.values(), key=lambda grant: grant.principal))

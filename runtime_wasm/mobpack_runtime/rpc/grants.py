"""Scopes and limits for others than the owner. A grant is stored under its token's hash."""

import asyncio
import hashlib
import secrets
from collections.abc import Collection, Mapping
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Meta, Struct, structs

from mobpack_runtime.engine.grants.budget import Used
from mobpack_runtime.engine.grants.records import HOLDERS, Versioned, principal_in, read_document
from mobpack_runtime.errors import InputError, RefusedError
from mobpack_runtime.limits.grants import GUEST_LIMITS, NO_LIMITS, GrantLimits
from mobpack_runtime.limits.runs import MAX_IDENTITY_CHARS, LimitValue
from mobpack_runtime.limits.server import MAX_GRANTS
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Index, OfMob
from mobpack_runtime.rpc.table import OPERATORS, Result, Scope, method
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import encode

Principal = Annotated[str, Meta(min_length=1, max_length=MAX_IDENTITY_CHARS)]

# With any other, a grant could set work going that no budget of its own would pay for.
_LIMITABLE_SCOPES = ("guest", "send_command", "list", "read_history", "subscribe_events", "cancel")


class StoredGrant(Versioned):
    """Version 0.1.0 wrote the same, without a version."""

    principal: str
    scopes: list[Scope]
    expires_at_ms: int | None


class Access(Struct, frozen=True):
    principal: str
    scopes: list[Scope]
    expires_at_ms: int | None
    limits: GrantLimits


class HolderUse(Struct, frozen=True):
    principal: str
    limits: GrantLimits
    used: Used


class Add(OfMob, frozen=True):
    principal: Principal
    scopes: Annotated[list[Scope], Meta(min_length=1)]
    expires_at_ms: Index | None = None
    limits: dict[str, LimitValue] = {}


class Limit(OfMob, frozen=True):
    principal: Principal
    limits: dict[str, LimitValue]


class Revoke(OfMob, frozen=True):
    principal: Principal
    scopes: list[Scope] | None = None


class GrantAdded(Result):
    grant: Access
    token: str


class GrantLimited(Result):
    grant: Access


class GrantRevoked(Result):
    removed: bool


class GrantList(Result):
    grants: list[Access]


class HolderList(Result):
    holders: list[HolderUse]


_GRANT = msgspec.json.Decoder(StoredGrant)

_LOCKS: WeakKeyDictionary[MobLog, asyncio.Lock] = WeakKeyDictionary()


def _changing(log: MobLog) -> asyncio.Lock:
    """A change reads before it writes, so two at once could bring a revoked scope back."""
    return _LOCKS.setdefault(log, asyncio.Lock())


def _key(mob_id: str, token: bytes) -> str:
    return f"{mob_prefix(mob_id)}grant/{hashlib.sha256(token).hexdigest()}"


async def grant_of(runtime: Runtime, mob_id: str, token: bytes) -> StoredGrant | None:
    """None if the token is unknown, revoked or expired."""
    key = _key(mob_id, token)
    if (stored := await runtime.store.get(key)) is None:
        return None
    grant = read_document(_GRANT, stored, key)
    expiry = grant.expires_at_ms
    return grant if expiry is None or expiry > runtime.setup.clock() * 1000 else None


async def _stored(log: MobLog) -> dict[str, StoredGrant]:
    await log.journal.sync()
    found = await log.journal.store.scan(log.prefix + "grant/")
    return {key: read_document(_GRANT, value, key) for key, value in found}


def _shown(grant: StoredGrant, limits: GrantLimits) -> Access:
    return Access(grant.principal, grant.scopes, grant.expires_at_ms, limits)


def _require_owner(c: Connection) -> None:
    if c.scopes is not None:
        raise RefusedError("only the owner may admit a guest or change limits", code="owner_only")


def _changed(
    limits: GrantLimits, changes: Mapping[str, LimitValue], scopes: Collection[Scope]
) -> GrantLimits:
    """Raises InputError."""
    try:
        limits = msgspec.convert(structs.asdict(limits) | dict(changes), GrantLimits)
    except msgspec.ValidationError as error:
        names = ", ".join(GrantLimits.__struct_fields__)
        raise InputError(f"limits: {error}; a grant has {names}", code="invalid_params") from None
    if limits != NO_LIMITS and (others := [s for s in scopes if s not in _LIMITABLE_SCOPES]):
        raise InputError(
            f"a grant with the scope '{others[0]}' cannot have limits, since it could get around "
            "them; give that scope in a grant of its own",
            code="invalid_params",
        )
    if "guest" in scopes and limits == NO_LIMITS:
        raise InputError("a guest must have some limit", code="invalid_params")
    return limits


def _limits_to_begin_with(earlier: GrantLimits, scopes: Collection[Scope]) -> GrantLimits:
    """A new token raises no limit, and a guest has the default for each that it lacks."""
    if "guest" not in scopes:
        return earlier
    kept = {name: most for name, most in structs.asdict(earlier).items() if most is not None}
    return structs.replace(GUEST_LIMITS, **kept)


def _check_scopes(c: Connection, p: Add) -> None:
    for scope in p.scopes:
        c.require_scope(scope)
    if "guest" in p.scopes and set(p.scopes) != {"guest"}:
        raise InputError(
            "the scope 'guest' goes with no other, since those reach everybody's runs",
            code="invalid_params",
        )
    expiry = p.expires_at_ms
    if c.expires_at_ms is not None and (expiry is None or expiry > c.expires_at_ms):
        raise RefusedError("a grant cannot outlast that of its giver", code="grant_too_long")


@method("grant/add", "admin_grants", OPERATORS)
async def add(c: Connection, p: Add) -> GrantAdded:
    """Give a principal scopes and a new token, in place of any that it had."""
    _check_scopes(c, p)
    mob = (await c.runtime.mob(p.mob_id)).context
    grant = StoredGrant(p.principal, sorted({*p.scopes}), p.expires_at_ms)
    token = secrets.token_urlsafe(32)
    async with _changing(mob.log):
        budget = await c.runtime.grant_budget(mob.id, p.principal)
        if p.limits or budget.limits != NO_LIMITS:
            _require_owner(c)
        limits = _changed(_limits_to_begin_with(budget.limits, p.scopes), p.limits, p.scopes)
        stored = await _stored(mob.log)
        replaced = [key for key, old in stored.items() if old.principal == p.principal]
        if not replaced and len(stored) >= MAX_GRANTS:
            raise InputError(f"a mob may have {MAX_GRANTS} grants", code="too_many_grants")
        if limits != budget.limits:
            await budget.set_limits(limits)  # first, so that no token is ever without them
        for key in replaced:
            mob.log.journal.put(key, None)
        mob.log.journal.put(_key(mob.id, token.encode()), encode(grant))
    await mob.log.journal.sync()
    return GrantAdded(grant=_shown(grant, limits), token=token)


@method("grant/limit", "admin_grants", OPERATORS)
async def limit(c: Connection, p: Limit) -> GrantLimited:
    """Change some of a grant's limits; null lifts one. Its token stays. Only the owner may."""
    _require_owner(c)
    mob = (await c.runtime.mob(p.mob_id)).context
    async with _changing(mob.log):
        grants = {grant.principal: grant for grant in (await _stored(mob.log)).values()}
        if (grant := grants.get(p.principal)) is None:
            raise InputError(f"{p.principal!a} has no grant", code="grant_not_found")
        budget = await c.runtime.grant_budget(mob.id, p.principal)
        await budget.set_limits(_changed(budget.limits, p.limits, grant.scopes))
    return GrantLimited(_shown(grant, budget.limits))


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
    shown = []
    for grant in sorted(stored.values(), key=lambda grant: grant.principal):
        budget = await c.runtime.grant_budget(p.mob_id, grant.principal)
        shown.append(_shown(grant, budget.limits))
    return GrantList(shown)


@method("grant/usage", "admin_grants", OPERATORS)
async def usage(c: Connection, p: OfMob) -> HolderList:
    """What each principal has used, also if its grant has ended or its runs are removed."""
    log = (await c.runtime.look_at(p.mob_id)).log
    principals = {grant.principal for grant in (await _stored(log)).values()}
    for key, _ in await log.journal.store.scan(log.prefix + HOLDERS):
        principals.add(principal_in(key, p.mob_id))
    holders = []
    for principal in sorted(principals):
        budget = await c.runtime.grant_budget(p.mob_id, principal)
        holders.append(HolderUse(principal, budget.limits, await budget.used()))
        await asyncio.sleep(0)  # a thousand of these must not stall a server
    return HolderList(holders)

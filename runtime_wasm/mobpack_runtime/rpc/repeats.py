"""Calls with an `idempotency_key`, which may be sent again and are done once.

A run's id, or the ref of work, is derived from the caller and its key. So there is no table of
keys to keep in step: a key is used for as long as what it made is stored.
"""

import asyncio
from hashlib import sha256
from weakref import WeakValueDictionary

import msgspec
from msgspec import structs

from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.runs import RunTakenUp, StartRun
from mobpack_runtime.rpc.streams import open_stream
from mobpack_runtime.rpc.table import Method, Params
from mobpack_runtime.rpc.work import KEYED_WORK, Send, WorkSent
from mobpack_runtime.runs.service import Receipt, receipt_key
from mobpack_runtime.state.ids import ID_CHARS
from mobpack_runtime.state.summaries import stored_summary

_UNDER_WAY: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()


def _digest(c: Connection, *parts: object) -> str:
    caller = (c.team.definition.id if c.team else None, c.served_mob, c.principal)
    try:
        return sha256(msgspec.json.encode([caller, *parts], order="sorted")).hexdigest()
    except UnicodeError:
        raise InputError("the request is not valid Unicode", code="invalid_params") from None


def receipt_of(c: Connection, p: StartRun) -> Receipt:
    return Receipt(
        run_id=_digest(c, p.idempotency_key)[:ID_CHARS],
        digest=_digest(c, structs.replace(p, subscribe=False)).encode(),
    )


def work_ref_of(c: Connection, p: Send) -> str:
    if p.work_ref is not None:
        raise InputError("give a work_ref or an idempotency_key, not both", code="invalid_params")
    return KEYED_WORK + _digest(c, p)[:32]


async def perform_once(c: Connection, method: Method, params: Params, key: str) -> object:
    """A repeat comes before any check of limits, which its first sending may have used up."""
    async with _UNDER_WAY.setdefault((id(c.runtime), _digest(c, key)), asyncio.Lock()):
        earlier: object = None
        if isinstance(params, StartRun):
            earlier = await _earlier_run(c, params)
        elif isinstance(params, Send):
            earlier = await _earlier_work(c, params)
        return await c.perform(method, params) if earlier is None else earlier


async def _earlier_run(c: Connection, p: StartRun) -> RunTakenUp | None:
    store = c.runtime.store
    receipt = receipt_of(c, p)
    await (await c.runtime.journal()).catch_up()
    try:
        run = await stored_summary(store, receipt.run_id)
    except InputError:
        return None
    # An id is short, so only the receipt shows that the run is this caller's.
    is_same = await store.get(receipt_key(run.mob_id, run.run_id)) == receipt.digest
    if not (is_same and await c.reaches(run.mob_id)):
        raise MobError(
            "this idempotency_key was used for another request; give each its own",
            code="idempotency_key_reused",
        )
    stream_id = None
    if p.subscribe:
        stream_id = await open_stream(c, run.mob_id, after=run.first_cursor - 1)
    return RunTakenUp(run_id=run.run_id, mob_id=run.mob_id, stream_id=stream_id)


async def _earlier_work(c: Connection, p: Send) -> WorkSent | None:
    work_ref = work_ref_of(c, p)
    if not await c.reaches(p.mob_id):
        return None
    log = (await c.runtime.look_at(p.mob_id)).log
    if work_ref not in log.state.outcomes and work_ref not in log.state.host_work:
        return None
    await log.journal.sync()
    return WorkSent(work_ref)

"""Calls with an `idempotency_key`, which may be sent again and are done once.

A run's id, or the ref of work, is derived from the caller and its key. So there is no table of
keys to keep in step: a key is used for as long as what it made is stored.
"""

from hashlib import sha256

import msgspec

from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.runs.service import Receipt, receipt_key
from mobpack_runtime.state.ids import ID_CHARS
from mobpack_runtime.state.summaries import RunSummary, stored_summary


def private_digest(c: Connection, value: object) -> str:
    """No other caller gets the same."""
    caller = (c.team.definition.id if c.team else None, c.served_mob, c.principal)
    try:
        return sha256(msgspec.json.encode([caller, value], order="sorted")).hexdigest()
    except UnicodeError:
        raise InputError("the request is not valid Unicode", code="invalid_params") from None


def receipt_of(c: Connection, key: str, request: object) -> Receipt:
    return Receipt(
        run_id=private_digest(c, key)[:ID_CHARS], digest=private_digest(c, request).encode()
    )


async def run_with(c: Connection, receipt: Receipt) -> RunSummary | None:
    """Raises MobpackError."""
    store = c.runtime.store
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
    return run


async def has_work(c: Connection, mob_id: str, work_ref: str) -> bool:
    """Whether the mob has stored it lately. Raises MobpackError."""
    if not await c.reaches(mob_id):
        return False
    log = (await c.runtime.look_at(mob_id)).log
    if work_ref not in log.state.outcomes and work_ref not in log.state.host_work:
        return False
    await log.journal.sync()
    return True

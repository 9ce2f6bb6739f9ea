"""Which packs the store still needs."""

import time

from mobpack_runtime.errors import StoreError
from mobpack_runtime.ports import Store
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.summaries import stored_summaries
from mobpack_runtime.store.journal import Journal


async def referenced_packs(store: Store) -> set[str]:
    """The digest of each pack that a stored run or mob refers to. Raises StoreError."""
    digests = {run.digest for run in await stored_summaries(store)}
    unwritten = Journal(store, on_failure=lambda _: None)
    for mob_id in await store.folders("mob/"):
        try:
            log = await MobLog.open(unwritten, time.time, mob_id)
        except StoreError as error:
            if error.code != "store_damaged":  # then only its runs say which pack it had
                raise
        else:
            digests.add(log.state.digest)
    return {digest for digest in digests if digest is not None}

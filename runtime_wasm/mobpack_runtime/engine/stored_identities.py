"""The durable identities of a mob that is not open here."""

from mobpack_runtime.engine.continuity import IdentityHooks, JournalContinuity
from mobpack_runtime.engine.hooks import call_host
from mobpack_runtime.engine.identities import IdentityStatus, status_of
from mobpack_runtime.engine.leases import stored_identities
from mobpack_runtime.state.log import MobLog


async def stored_statuses(log: MobLog, hooks: IdentityHooks) -> list[IdentityStatus]:
    """Raises MobpackError."""
    continuity = hooks.continuity or await JournalContinuity.open(log)
    statuses = []
    for identity, known in stored_identities(log.state).items():
        known.record = await call_host("the continuity store", continuity.resolve(identity))
        statuses.append(status_of(known, log.state))
    return statuses

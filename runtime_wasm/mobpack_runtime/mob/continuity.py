"""What a host implements to keep identities and their leases somewhere of its own."""

from mobpack_runtime.engine.continuity import (
    ContinuityRecord,
    ContinuityStore,
    IdentityHooks,
    Lease,
    LeaseProvider,
    MemoryLeases,
)

__all__ = [
    "ContinuityRecord",
    "ContinuityStore",
    "IdentityHooks",
    "Lease",
    "LeaseProvider",
    "MemoryLeases",
]

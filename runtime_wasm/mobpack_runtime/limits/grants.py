"""Limits on all the runs of one grant together."""

from typing import Annotated

from msgspec import Meta, Struct

from mobpack_runtime.limits.runs import Amount, Dollars


class GrantLimits(Struct, frozen=True, forbid_unknown_fields=True):
    """None is no limit."""

    max_tokens: Amount | None = None
    max_cost_usd: Dollars | None = None
    max_runs_at_once: Amount | None = None  # a chat counts while it is being answered
    max_calls_at_once: Annotated[int, Meta(ge=1)] | None = None  # to models; further ones wait
    max_stored_bytes: Amount | None = None


NO_LIMITS = GrantLimits()
# Cost has no default, since a limit on it needs a price for every model.
GUEST_LIMITS = GrantLimits(
    max_tokens=2_000_000, max_runs_at_once=4, max_calls_at_once=16, max_stored_bytes=1 << 30
)

RUN_RECORD_BYTES = 1 << 10  # what a run counts for, beside its input and files
MAX_GRANT_UPLOADS = 1_000  # that wait for their runs
CHARS_PER_TOKEN = 4  # to count a reply that was cut off before its provider did

"""Limits on runs, members and the journal."""

from typing import Annotated

from msgspec import Meta, Struct

Amount = Annotated[int, Meta(ge=0)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
LimitValue = int | float | None


class Limits(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the operator may change. A pack can only lower these."""

    max_tokens: Amount = 2_000_000  # no model call starts, and the run fails with its last answer
    max_tool_calls: Amount = 10_000  # further calls are refused, and the model must answer
    max_seconds: Amount = 6 * 3600  # the run fails; time while it is interrupted does not count
    # The run fails and names the members. A hop is a peer message caused only by the last.
    max_hops: Amount = 30
    max_delegation_depth: Amount = 3  # the tool call is refused
    max_helpers: Amount = 100  # the same; members, mobs and runs that agents start all count
    max_loop_iterations: Amount = 100_000  # the run fails
    max_step_retries: Amount = 10  # caps what the pack asks for
    step_seconds: Amount = 600  # a step that names no timeout fails
    approval_seconds: Amount = 7 * 24 * 3600  # a call is denied, or a question fails
    schema_repairs: Amount = 2  # the turn fails
    max_members: Amount = 100_000  # the spawn is refused
    max_queued: Amount = 20_000  # a further message to that member is refused
    max_message_chars: Amount = 4_000_000  # the message is refused
    max_tool_result_chars: Amount = 100_000  # the model gets the start, and can read on
    max_cost_usd: Dollars | None = None  # as for tokens; every model needs a known price


MAX_IDENTITY_CHARS = 200
MAX_ACTIVE_TURNS = 2_048  # in one mob; the other members wait, and their timeouts with them
MAX_MAP_ITEMS = 1_000_000
MAP_FAILURES_IN_A_ROW = 20  # after these a map starts no further item
MAX_LABELS = 100
MAX_SPEC_BYTES = 4 << 20  # a member's labels, instructions, context and first message
MAX_JSON_DEPTH = 100  # of parameters, a member's context and a JSON reply
MAX_PAGE = 1_000  # events or messages in one answer
MAX_RPC_FRAME_BYTES = 16 << 20
MAX_STREAMS = 256  # for each RPC connection

DRAIN_SECONDS = 2.0  # between force-cancel and hard cancel when a member retires
CANCEL_GRACE_SECONDS = 5.0
HOOK_SECONDS = 120.0  # for a host's hooks and providers
KICKOFF_SECONDS = 600.0
READY_SECONDS = 60.0
LOCK_SECONDS = 0.5  # for a process that is just letting go of a mob
STORE_BUSY_SECONDS = 30.0
STORE_COMPACT_SECONDS = 600.0  # instead, while another process compacts the store
STORE_NOTICE_SECONDS = 2.0  # before a blocked writer says whom it waits for
CATCH_UP_SECONDS = 0.5  # how long a read waits for its own process's commit
POLL_SECONDS = 0.2  # for what another process wrote
RELEASE_POLL_SECONDS = 1.0  # for another process's wish to remove a mob that is only kept open
RELEASE_SECONDS = 5.0  # how long that process waits
PRUNE_AFTER_DAYS = 30
MOBS_ERASED_AT_ONCE = 50  # each lock holds three files open, and macOS allows 256
STREAM_WAIT_SECONDS = 25.0
IDLE_SWEEP_SECONDS = 10.0
IDLE_RETIRE_SECONDS = 300.0
LEASE_SECONDS = 30.0

COMPACT_THRESHOLD_TOKENS = 100_000
COMPACT_KEEP_TURNS = 4
COMPACT_SPACING_TURNS = 3
COMPACT_SUMMARY_TOKENS = 4_096

REPEATS_BEFORE_WARNING = 3  # failures of one tool call, with no progress between them
REPEATS_AFTER_WARNING = 5  # so many more fail the turn

COMMIT_DELAY_SECONDS = 0.02  # for events that nobody waits for
ENTRIES_PER_ROW = 64
SNAPSHOT_EVENTS = 10_000
REMEMBERED_WORK = 1_000  # outcomes kept for late waiters and repeated submissions
CACHED_MESSAGES = 4_096
CACHED_SESSIONS = 1_024
CACHED_TRANSCRIPTS = 32  # whose message numbers are kept for the next page
QUIET_MOBS_KEPT_OPEN = 32
MAX_BACKLOG_BYTES = 4 << 20  # of a mob's latest events; a reader behind them goes to the store
MAX_BATCH_BYTES = 256 << 10  # of events for one reader at a time, and one event more

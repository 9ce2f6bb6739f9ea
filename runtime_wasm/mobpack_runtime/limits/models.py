"""Limits on model calls and their recordings."""

CONCURRENT_CALLS = 128  # for each provider, until it answers 429
CONCURRENT_LOCAL_CALLS = 8  # Ollama queues the rest in silence, which looks like a dead server

CONNECT_SECONDS = 10.0
IDLE_SECONDS = 240.0  # a reasoning model can think for minutes without sending a byte
CALL_SECONDS = 3_600.0  # ends a stream that only ever sends keep-alives
LINGER_SECONDS = 0.25  # for the body's end after its last event, so the connection can be reused

RETRIES = 4
OUTAGE_SECONDS = 300.0  # how long a call waits out 5xx, or the loss of a server that has answered
FIRST_CONTACT_SECONDS = 8.0  # how long it tries again to reach one that never has
THROTTLED_RETRIES = 8  # after a 429, counted only while no other call gets through
THROTTLED_SECONDS = 180.0  # how long a provider may answer nothing but 429
FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30.0
MAX_RETRY_AFTER_SECONDS = 120.0

MAX_EVENT_BYTES = 16 << 20
MAX_STREAM_BYTES = 128 << 20
MAX_ERROR_BYTES = 64 << 10
MAX_ERROR_CHARS = 600
MAX_OFFERED_TOOLS = 128  # to a server that has refused more
OLLAMA_SPARE_TOKENS = 6_144  # the least room for a reply in a context that is asked for
OLLAMA_REPLY_TOKENS = 24_576  # a context with so much room is not enlarged
MAX_OLLAMA_CONTEXT_TOKENS = 131_072
ANTHROPIC_OUTPUT_TOKENS = 16_384  # that API has no default of its own

MAX_EXAMPLE_STEPS = 50_000  # values that the rehearsal model builds for one schema
MAX_EXAMPLE_DEPTH = 64
MAX_EXAMPLE_CHARS = 1 << 20

MAX_RECORDING_BYTES = 256 << 20
REPLAY_STALL_SECONDS = 2.0  # how long a reply waits for calls that came before it when recorded
REPLAY_CANCEL_SECONDS = 5.0  # how long a call that was cancelled when recorded waits for that
REPLAY_CHARS_PER_SECOND = 300  # in a page, where it is watched
REPLAY_PIECE_SECONDS = 0.05
REPLAY_REPLY_SECONDS = (0.8, 6.0)  # the least and the most for one reply
REPLAY_WHOLE_SECONDS = 90.0  # a long recording plays faster, to take no more
SETTLING_TICKS = 16  # turns of the event loop between two recorded or replayed replies

LOCAL_REPLY_TOKENS = 4_096  # a small model can repeat itself without end, while all others wait

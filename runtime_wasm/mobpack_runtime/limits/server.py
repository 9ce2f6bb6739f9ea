"""Limits on the server, the gateway and their clients."""

DEFAULT_PORT = 8642
MAX_OPEN_REQUESTS = 1_024  # for each token or gateway, streams included
REQUESTS_PER_SECOND = 1_000  # for each token; a burst may be twice that
STARTS_IN_A_PASS = 4  # of the event loop; more would share a commit, and hold others up longer
GRANT_CALLS_IN_A_PASS = 4  # for each grant that has limits
BURST_RUNS = 64  # after so many a quiet server gives their memory back
MAX_GRANTS = 1_000  # for each mob
MIN_TOKEN_CHARS = 16
MAX_UNSENT_BYTES = 4 << 20  # to a gateway's client; past it, whoever sends waits
MAX_HEAD_BYTES = 64 << 10
MAX_LIVE_FRAME_BYTES = 1 << 20

REQUEST_SECONDS = 30.0  # for a request's head to arrive, and again for its body
SEND_SECONDS = 60.0  # a reader that takes nothing for this long is dropped
KEEP_ALIVE_SECONDS = 10.0
COALESCE_SECONDS = 0.02  # events of one such span share a write
ABANDONED_STREAM_SECONDS = 120.0
WATCH_SECONDS = 1.0  # between looks for runs that nobody drives
WATCH_SHARE = 0.02  # of the server's time that those looks may take
WATCH_MAX_SECONDS = 10.0
QUIET_SECONDS = 5.0  # in which no run starts or ends
TIDY_SECONDS = 300.0  # between removals of old runs, and between compactions for guests
DRAIN_SECONDS = 25.0  # within the 30 s that container hosts allow by default
LAST_ANSWERS_SECONDS = 2.0  # for the requests under way when a server or gateway stops

CALLBACK_SECONDS = 600.0  # for a client's tool
SLOW_BOOT_SECONDS = 1.0
SHUTDOWN_SECONDS = 30.0
LATEST_EVENTS = 256
PREVIEW_CHARS = 16_384

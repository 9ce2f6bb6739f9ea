"""Limits on the WorkGraph and on schedules."""

ADMISSION_SECONDS = 30.0  # the wait for another writer of the WorkGraph
ADMISSION_POLL_SECONDS = 0.002
MAX_LIVE_ITEMS = 10_000  # in one namespace; closed items do not count
MAX_NAME_CHARS = 500  # titles, labels, ids and owners
MAX_TEXT_CHARS = 20_000  # descriptions and summaries
MAX_ITEM_LINKS = 1_000
MAX_ITEM_EVIDENCE = 100
MAX_OVERLAY_CHARS = 4_096
DEFAULT_PAGE = 100

MAX_SPAN_SECONDS = 10 * 366 * 24 * 3600  # of a lease, an interval or a catch-up window
LAST_YEAR = 2999

MAX_SCHEDULES = 1_000  # for each mob; ended ones do not count
MAX_TARGET_BYTES = 100_000  # a schedule's message or parameters
MISFIRE_GRACE_SECONDS = 30
MAX_CATCH_UP = 100  # late occurrences of one schedule that start together
CLOCK_CHECK_SECONDS = 1.0  # timers stand still while a machine sleeps, so look at the clock
SHORTEST_WAIT_SECONDS = 0.01

# For all the agents of one mob together.
MAX_AGENT_SCHEDULES = 20
MAX_AGENT_FIRINGS_PER_MINUTE = 40
MIN_AGENT_INTERVAL_SECONDS = 60

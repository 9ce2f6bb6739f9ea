"""Where schedules are stored, for those who look without importing them."""

SCHEDULED_PREFIX = "scheduled/"  # an empty document for each mob that has something to fire
LIVE_SCHEDULES = "schedule/live/"  # under a mob's prefix

"""Documents about a mob, for those who look without opening it or importing its services."""

SCHEDULED_PREFIX = "scheduled/"  # an empty document for each mob that has something to fire
DEFINED_PREFIX = "defined/"  # a document for each mob that `mob/define` made
RELEASE_PREFIX = "release/"  # a request for the process that keeps the mob open
LIVE_SCHEDULES = "schedule/live/"  # under a mob's prefix


def mark_keys(mob_id: str) -> list[str]:
    """Those that lie outside the mob's prefix."""
    return [prefix + mob_id for prefix in (SCHEDULED_PREFIX, DEFINED_PREFIX, RELEASE_PREFIX)]

"""What mobpack tells the launcher."""

from typing import NamedTuple

# It holds the program's variables too: as the launcher's own, LD_PRELOAD would act unconfined.
PLAN_VARIABLE = "MOBPACK_CONFINEMENT"
FAILED = 126  # as a shell says that it could not run a program


class Plan(NamedTuple):
    command: list[str]
    variables: dict[str, str]
    folder: str
    mounts: dict[str, str]
    links: dict[str, str]
    owner: int  # mobpack's process
    proxy: str  # the socket that takes the listener for the proxy
    leftovers: str | None  # a folder to remove if the owner dies
    memory_bytes: int
    max_tasks: int
    max_file_bytes: int
    kept_free_bytes: int
    spare_disk_bytes: int
    watch_seconds: float
    sources: dict[str, str]  # for each mount that shows another path than its own

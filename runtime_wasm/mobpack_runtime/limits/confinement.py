"""Limits on one confined program, together with all that it starts."""

MEMORY_BYTES = 4 << 30  # its temporary files count too
MAX_TASKS = 1_024  # processes and threads
MAX_FILE_BYTES = 4 << 30
KEPT_FREE_BYTES = 1 << 30  # it is stopped when a disk that it can write to has less room
SPARE_DISK_BYTES = 64 << 20  # it may still take so much of a disk that was that full at its start
WATCH_SECONDS = 0.1  # between two looks at its memory and tasks
START_SECONDS = 60.0

MAX_CONNECTIONS = 64  # through the proxy, at once
MAX_REQUEST_HEAD_BYTES = 64 << 10
CONNECT_SECONDS = 30.0
QUIET_SECONDS = 3_600.0  # before a connection that carries nothing is closed
MAX_DENIALS = 100  # different ones that the operator is told of
MAX_DENIALS_IN_ERROR = 5

"""The limit on a process's open files."""

import sys
from contextlib import suppress

_MOST_ON_MACOS = 10_240  # whatever its hard limit says
_WANTED = 1 << 16


def allow_many_open_files() -> None:
    """Each run under way holds three and each connection one, and a shell often allows 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_ON_MACOS if sys.platform == "darwin" else _WANTED
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with suppress(OSError, ValueError):  # a sandbox may forbid it
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

"""Counts what the processes of this namespace use, since a resource limit binds only one."""

import os
from contextlib import suppress
from pathlib import Path


def excess(memory_bytes: int, max_tasks: int, temporary: list[str]) -> str | None:
    """The limit that has been passed, if any."""
    processes = [path for path in Path("/proc").iterdir() if path.name.isdigit()]
    threads = [_threads_of(process) for process in processes]
    if sum(map(len, threads)) > max_tasks:
        return f"it had more than {max_tasks:,} processes and threads"
    left = memory_bytes - sum(map(_bytes_in, temporary))
    # The first count is quick, but has a page once for each process that shares it.
    for file, fields in (
        ("status", (b"RssAnon:", b"RssShmem:", b"VmSwap:")),
        ("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")),
    ):
        if sum(_memory(each, file, fields) for each in threads) <= left:
            return None
    return f"it used more than {memory_bytes >> 20:,} MiB of memory and temporary files"


def _threads_of(process: Path) -> list[Path]:
    try:
        return list((process / "task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return []


def _memory(threads: list[Path], file: str, fields: tuple[bytes, ...]) -> int:
    """Of one process. A thread that has ended, even the first, shows none."""
    for thread in threads:
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = (thread / file).read_bytes().split(b"\n")
            if sizes := [int(line.split()[1]) for line in lines if line.startswith(fields)]:
                return sum(sizes) << 10
    return 0


def _bytes_in(folder: str) -> int:
    usage = os.statvfs(folder)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize

"""Counts what the processes of this namespace use, since a resource limit binds only one."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from mobpack.confinement.linux.plan import Plan


def disk_floors(plan: Plan) -> dict[str, int]:
    """For each place that the program can write to, the least room that it must leave there."""
    return {
        path: min(plan.kept_free_bytes, _room_in(path) - plan.spare_disk_bytes)
        for path, kind in plan.mounts.items()
        if kind == "write"
    }


def excess(plan: Plan, floors: dict[str, int]) -> str | None:
    """The limit that has been passed, if any."""
    if any(_room_in(path) < floor for path, floor in floors.items()):
        return "the disk that it writes to is nearly full"
    temporary = [path for path, kind in plan.mounts.items() if kind == "temporary"]
    processes = [path for path in Path("/proc").iterdir() if path.name.isdigit()]
    threads = [_threads_of(process) for process in processes]
    if sum(map(len, threads)) > plan.max_tasks:
        return f"it had more than {plan.max_tasks:,} processes and threads"
    left = plan.memory_bytes - sum(map(_bytes_in, temporary))
    # The first count is quick, but has a page once for each process that shares it.
    for file, fields in (
        ("status", (b"RssAnon:", b"RssShmem:", b"VmSwap:")),
        ("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")),
    ):
        if sum(_memory(each, file, fields) for each in threads) <= left:
            return None
    return f"it used more than {plan.memory_bytes >> 20:,} MiB of memory and temporary files"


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


def _room_in(path: str) -> int:
    try:
        usage = os.statvfs(path)
    except FileNotFoundError:  # removed from outside, so nothing more is written there
        return sys.maxsize
    return usage.f_bavail * usage.f_frsize


def _bytes_in(folder: str) -> int:
    usage = os.statvfs(folder)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize

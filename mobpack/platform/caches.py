"""Trimming what can be made or downloaded again."""

import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mobpack.platform.folder_use import remove_whole, unused
from mobpack.platform.home import user_folder

UNPACKED_PREFIX = "mobpack-unpacked-"  # in the system's temporary folder


def trim_caches(older_than_seconds: float) -> int:
    """Remove what was last used that long ago, and the packs that dead processes had unpacked.

    Nothing that a live process uses is touched. Returns the bytes freed.
    """
    cache = user_folder("cache")
    before = time.time() - older_than_seconds
    packs = [*cache.glob("downloads/v1/*"), *cache.glob("host-packs/*")]
    freed = _trim(_not_open(packs), before)
    freed += _trim(cache.glob("builds/*"), before)
    freed += _trim(cache.glob("python/*"), before)
    freed += _trim(cache.glob("programs/*"), before)
    freed += _trim(cache.glob("models/*"), before)
    freed += _trim(cache.glob("prices/*"), before)
    with unused(cache / "web") as is_unused:
        if is_unused:
            freed += _trim(cache.glob("web/*/*"), before)
    return freed + _trim(Path(tempfile.gettempdir()).glob(f"{UNPACKED_PREFIX}*"), time.time())


def _trim(entries: Iterable[Path], before: float) -> int:
    freed = 0
    for entry in list(entries):
        with suppress(FileNotFoundError):
            status = entry.lstat()
            if entry.is_dir():  # whose time of access changes whenever it is listed
                with unused(entry) as is_unused:
                    if is_unused and status.st_mtime <= before:
                        freed += remove_whole(entry)
            elif max(status.st_atime, status.st_mtime) <= before:
                freed += remove_whole(entry)
    return freed


def _not_open(files: list[Path]) -> list[Path]:
    """A process holds a pack's file open for as long as it uses the pack."""
    import psutil

    if not files:
        return []
    processes = psutil.process_iter(["open_files"])
    in_use = {file.path for process in processes for file in process.info["open_files"] or ()}
    return [file for file in files if str(file.resolve()) not in in_use]

"""Keeping Python's garbage collector from searching what cannot be garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_PYTHONS_OWN_THRESHOLDS = (700, 2_000)  # for young objects, before and from 3.13
# A turn under way holds about 60 objects, so with 700 a large fan-out is searched over and over,
# for two fifths of its time. The middle one is low so that little garbage waits long.
_THRESHOLDS = (50_000, 2, 10)
# A closed mob is some 250 objects of garbage, and freeing those of 200 at once takes 100 ms. A full
# search takes as long with 1,000 clients, so it waits for a quiet moment, or for some 3,000 runs.
_SERVER_THRESHOLDS = (5_000, 1, 80)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """What a program imports lives as long as it does, so the collector need never look at it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def fewer_collections() -> Iterator[None]:
    """A program that has tuned the collector keeps its own settings."""
    before = gc.get_threshold()
    if before[0] not in _PYTHONS_OWN_THRESHOLDS:
        yield
        return
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _THRESHOLDS[0]:
            gc.set_threshold(*before)


@contextmanager
def short_collections() -> Iterator[None]:
    """For a server, whose clients all wait while it collects. What it holds now, it keeps."""
    before = gc.get_threshold()
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_SERVER_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def give_back_memory() -> None:
    """After a burst. An idle process collects nothing, and glibc keeps what was freed."""
    import ctypes
    import platform

    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

"""Deno, fetched once for all tests."""

import fcntl

import pytest

from mobpack.platform.programs import Program
from tests.outside_data import TEST_CACHE


def give_deno(home):
    """Put it in the cache of this MOBPACK_HOME, without another download."""
    TEST_CACHE.mkdir(exist_ok=True)
    deno = Program.named("deno")
    with pytest.MonkeyPatch.context() as patch, (TEST_CACHE / "programs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patch.setenv("MOBPACK_HOME", str(TEST_CACHE / "deno"))
        kept = deno.fetched(print)
        patch.setenv("MOBPACK_HOME", str(home))
        deno.path.parent.mkdir(parents=True)
        deno.path.symlink_to(kept)

"""What the other tests rely on when they say that nothing more happened."""

import asyncio
import threading

import pytest

from tests.virtual_time import (
    START,
    next_pass,
    now,
    on_virtual_time,
    pass_time,
    run_on_virtual_time,
    settle,
    wall_clock,
)


@on_virtual_time
async def test_settling_waits_for_any_chain_of_work_and_for_no_timer():
    async def long_chain():
        for _ in range(1000):
            await next_pass()

    fired = []
    asyncio.get_running_loop().call_later(0.001, fired.append, True)
    chain = asyncio.create_task(long_chain())
    await settle()
    assert (chain.done(), fired, now()) == (True, [], 0)


@on_virtual_time
async def test_the_wall_clock_follows_the_loop_to_the_very_moment():
    clock = wall_clock()
    seen = []
    asyncio.get_running_loop().call_later(3600, lambda: seen.append(clock()))
    await pass_time(3599)
    assert seen == []
    await pass_time(1)
    assert seen == [START + 3600]


@on_virtual_time
async def test_the_clock_stands_while_a_thread_works():
    async with asyncio.timeout(0.001):
        await asyncio.to_thread(threading.Event().wait, 0.01)
    assert now() == 0


def test_a_deadlock_fails_at_once():
    with pytest.raises(RuntimeError, match="nothing can wake"):
        run_on_virtual_time(asyncio.Event().wait())

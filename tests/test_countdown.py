import asyncio

import pytest
from pytest import approx

from mobpack_runtime.countdown import Countdown, time_limit
from tests.virtual_time import now, on_virtual_time, pass_time, suspend

HOUR = 3600


async def end_of(seconds, **options):
    ended = asyncio.Event()
    Countdown(seconds, ended.set, **options)
    await ended.wait()
    return now()


@pytest.mark.parametrize("seconds", [0, 0.005, 0.3, 1, 2.5, 300])
@on_virtual_time
async def test_it_ends_on_time(seconds):
    assert await end_of(seconds) == approx(seconds)


@on_virtual_time
async def test_it_ends_once_and_not_after_a_cancel():
    ends = []
    Countdown(2, lambda: ends.append("kept"))
    cancelled = Countdown(2, lambda: ends.append("cancelled"))
    await pass_time(1.5)
    cancelled.cancel()
    await pass_time(60)
    assert ends == ["kept"]


@pytest.mark.parametrize("after", [0, 4.5, 9.99])
@on_virtual_time
async def test_a_suspension_is_not_counted(after):
    suspend(HOUR, after=after)
    assert 10 <= await end_of(10) - HOUR <= 11


@on_virtual_time
async def test_nor_are_several():
    suspend(HOUR, after=2.5)
    suspend(HOUR, after=HOUR + 6)
    assert 10 <= await end_of(10) - 2 * HOUR <= 12


@on_virtual_time
async def test_a_loop_that_is_always_late_still_ends_its_limits():
    assert await end_of(10, on_slice=lambda: suspend(3)) < 20


@on_virtual_time
async def test_it_follows_a_clock_of_its_own_and_idles_while_that_stands():
    slices = []
    end = await end_of(0.01, clock=lambda: max(now() - 5, 0), on_slice=lambda: slices.append(1))
    assert end == approx(5.01, abs=0.03)
    assert len(slices) < 300


@on_virtual_time
async def test_it_tells_what_is_left_and_may_be_wound_up_again():
    seen = []

    def wind_up_once():
        seen.append(countdown.seconds_left)
        if len(seen) == 2:
            countdown.seconds_left = 2

    countdown = Countdown(2, lambda: seen.append("end"), on_slice=wind_up_once)
    await pass_time(10)
    assert seen == [1, 0, 1, 0, "end"]


@on_virtual_time
async def test_a_time_limit_raises_after_its_waking_seconds():
    suspend(HOUR, after=2)
    with pytest.raises(TimeoutError):
        async with time_limit(5):
            await asyncio.Event().wait()
    assert 5 <= now() - HOUR <= 6


@pytest.mark.parametrize("seconds", [5, None])
@on_virtual_time
async def test_work_that_ends_in_time_is_left_alone(seconds):
    async with time_limit(seconds):
        await pass_time(4)
    await pass_time(60)
    assert now() == 64


@on_virtual_time
async def test_a_cancel_from_outside_stays_a_cancel():
    async def wait():
        async with time_limit(5):
            await asyncio.Event().wait()

    task = asyncio.create_task(wait())
    await pass_time(1)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()

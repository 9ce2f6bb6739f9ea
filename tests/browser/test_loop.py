"""The worker's loop, driven by hand as a browser would drive it."""

import time

import pytest

from mobpack_runtime.browser.loop import WorkerLoop


@pytest.fixture
def wishes():
    return []


@pytest.fixture
def loop(wishes):
    loop = WorkerLoop(wishes.append)
    yield loop
    loop.close()


def test_many_callbacks_cost_one_wake_and_keep_their_order(loop, wishes):
    ran = []
    for number in range(100):
        loop.call_soon(ran.append, number)
    assert wishes == [0]
    loop.run_slice()
    assert ran == list(range(100))
    assert wishes == [0]


def test_it_sleeps_until_the_next_timer_but_not_past_what_a_browser_can_count(loop, wishes):
    soon = loop.call_later(30, print)
    loop.call_later(10**9, print)
    loop.run_slice()
    assert 20 < wishes[-1] <= 30
    soon.cancel()
    loop.run_slice()
    assert 30 < wishes[-1] * 1000 < 2**31


def test_endless_work_still_lets_the_browser_in(loop, wishes):
    def again():
        time.sleep(0.001)
        loop.call_soon(again)

    loop.call_soon(again)
    loop.run_slice()
    assert wishes == [0, 0]

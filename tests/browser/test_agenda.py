"""The worker's callbacks and timers, driven by hand as a browser would drive them."""

import asyncio
import random
import tracemalloc
from contextvars import ContextVar
from math import inf

import pytest

from mobpack_runtime.browser.agenda import Agenda, Handle, TimerHandle

AT_ONCE = -inf


class Host:
    def __init__(self):
        self.now = 0.0
        self.wishes = []
        self.errors = []
        self.agenda = Agenda(
            clock=lambda: self.now, wake_at=self.wishes.append, on_error=self.errors.append
        )

    def call_soon(self, callback, *args):
        return self.agenda.add(Handle(callback, args, None))

    def call_at(self, when, callback, *args):
        return self.agenda.add_timer(TimerHandle(when, callback, args, None))


@pytest.fixture
def host():
    return Host()


def test_many_callbacks_cost_one_wake_and_keep_their_order(host):
    ran = []
    for number in range(100):
        host.call_soon(ran.append, number)
    assert host.wishes == [AT_ONCE]
    host.agenda.run_slice()
    assert ran == list(range(100))
    assert host.wishes == [AT_ONCE]


def test_it_sleeps_until_the_next_timer_that_is_still_wanted(host):
    ran = []
    soon = host.call_at(30, ran.append, "soon")
    host.call_at(10**9, ran.append, "late")
    host.agenda.run_slice()
    assert host.wishes[-1] == 30
    soon.cancel()
    host.agenda.run_slice()
    assert host.wishes[-1] == 10**9
    host.now = 10**9
    host.agenda.run_slice()
    assert ran == ["late"]


def test_endless_work_still_lets_the_browser_and_timers_in(host):
    def again():
        host.now += 0.001
        host.call_soon(again)

    ran = []
    host.call_soon(again)
    host.call_at(0.004, ran.append, "timer")
    host.agenda.run_slice()
    assert host.wishes == [AT_ONCE, AT_ONCE]
    assert ran == ["timer"]


def test_a_callback_has_the_context_of_its_caller_and_its_failure_stops_no_other(host):
    name, seen = ContextVar("name"), []
    host.call_soon(int, "no number")
    name.set("then")
    host.call_soon(lambda: seen.append(name.get()))
    name.set("now")
    host.agenda.run_slice()
    assert seen == ["then"]
    assert [type(error["exception"]) for error in host.errors] == [ValueError]


def test_cancelled_timeouts_do_not_pile_up_behind_an_earlier_timer(host):
    host.call_at(1, print)
    tracemalloc.start()
    for _ in range(10_000):
        host.call_at(600, print).cancel()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 200_000


def order_of_random_work(loop, seed):
    """Returns the list that fills as `loop` runs."""
    dice, ran, handles = random.Random(seed), [], []

    def work(number):
        ran.append(number)
        for _ in range(dice.randint(1, 3) if len(handles) < 200 else 0):
            if dice.random() < 0.3:
                handles.append(loop.call_at(-1 - dice.random(), work, len(handles)))
            else:
                handles.append(loop.call_soon(work, len(handles)))
        if dice.random() < 0.2:
            dice.choice(handles).cancel()

    loop.call_soon(work, -1)
    return ran


@pytest.mark.parametrize("seed", range(10))
def test_the_order_is_that_of_cpythons_loop(host, seed):
    loop = asyncio.SelectorEventLoop()
    expected = order_of_random_work(loop, seed)
    for _ in range(250):
        loop.stop()
        loop.run_forever()  # for one round
    loop.close()

    ran = order_of_random_work(host, seed)
    while host.wishes:
        host.wishes.clear()
        host.agenda.run_slice()
    assert ran == expected

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mobpack_runtime.services.schedules.triggers import Trigger, check_trigger, first_due, next_due
from tests.services.helpers import refused

MINUTE = timedelta(minutes=1)
NOW = datetime(2030, 1, 1, tzinfo=UTC)

# The day before a change: of an hour, of half an hour, at midnight, and one that skips 23:00.
CHANGES = [
    (zone, datetime.fromisoformat(f"{day}T00:00Z"))
    for zone, days in {
        "Europe/Berlin": ("2024-03-30", "2024-10-26"),
        "America/New_York": ("2024-03-09", "2024-11-02"),
        "Australia/Lord_Howe": ("2024-04-05", "2024-10-04"),
        "America/Santiago": ("2024-04-06", "2024-09-07"),
        "America/Nuuk": ("2024-03-30", "2024-10-26"),
    }.items()
    for day in days
]


def calendar(timezone="UTC", minute=0, **fields):
    return Trigger("calendar", timezone=timezone, minute=minute, **fields)


def times(trigger, start, end):
    while (start := next_due(trigger, start)) and start <= end:
        yield start


def by_watching_the_clock(zone, hours, minutes, start, end):
    """A time is due when the wall clock first shows it, or would have but for a jump."""
    shown, offset_before = set(), start.astimezone(zone).utcoffset()
    while (start := start + MINUTE) <= end:
        walls = start.astimezone(zone), start + offset_before
        actual, unchanged = (wall.replace(tzinfo=None, fold=0) for wall in walls)
        new = {actual, unchanged} - shown if unchanged < actual else {actual} - shown
        shown.add(actual)
        if any(wall.hour in hours and wall.minute in minutes for wall in new):
            yield start


@settings(max_examples=150)
@given(
    st.sampled_from(CHANGES),
    st.lists(st.sampled_from([23, 0, 1, 2, 3, 12]), min_size=1, max_size=4),
    st.lists(st.sampled_from([0, 15, 30, 59]), min_size=1, max_size=3),
)
def test_a_time_of_day_is_due_when_a_wall_clock_would_say(change, hours, minutes):
    zone, start = change
    end = start + timedelta(days=3)
    expected = by_watching_the_clock(ZoneInfo(zone), hours, minutes, start, end)
    assert list(times(calendar(zone, minutes, hour=hours), start, end)) == list(expected)


@pytest.mark.parametrize(("zone", "start"), CHANGES)
def test_an_hourly_rhythm_is_unbroken_by_a_change(zone, start):
    due = list(times(calendar(zone, [0, 30]), start, start + timedelta(days=3)))
    assert len(due) == 3 * 48 and {b - a for a, b in pairwise(due)} == {30 * MINUTE}


@given(st.integers(1, 10**6), st.integers(-(10**9), 10**9))
def test_an_interval_keeps_to_its_grid(seconds, offset_ms):
    step, after = timedelta(seconds=seconds), NOW + timedelta(milliseconds=offset_ms)
    due = next_due(Trigger("interval", every_seconds=seconds, start_at_utc=NOW), after)
    assert due > after and not (due - NOW) % step
    assert due == NOW or due - step <= after


@pytest.mark.parametrize(
    ("fields", "day"),
    [
        ({"day_of_week": 0}, "2030-01-06"),
        ({"day_of_week": 7}, "2030-01-06"),
        ({"day_of_month": 13, "day_of_week": 5}, "2030-09-13"),
        ({"day_of_month": 29, "month": 2, "day_of_week": 2}, "2056-02-29"),
    ],
)
def test_every_field_of_a_calendar_must_match(fields, day):
    assert next_due(calendar(hour=0, **fields), NOW).date().isoformat() == day


@pytest.mark.parametrize(
    ("trigger", "words"),
    [
        (calendar(day_of_month=30, month=2), "never"),
        (calendar(minute=60), "0 to 59"),
        (calendar(hour=[]), "0 to 23"),
        *[(calendar(zone), "time zone") for zone in ("Mars/Olympus", "Europe", "../x", "/x", "\0")],
    ],
)
def test_an_impossible_calendar_is_refused(trigger, words):
    with refused("invalid_trigger", words):
        check_trigger(trigger)
        first_due(trigger, NOW, None)

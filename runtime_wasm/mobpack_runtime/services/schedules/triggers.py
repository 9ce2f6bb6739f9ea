"""When a schedule is due. Pure: the caller says what time it is."""

from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.services import LAST_YEAR, MISFIRE_GRACE_SECONDS
from mobpack_runtime.services.values import Name, Seconds

Moment = Annotated[datetime, Meta(tz=True)]

GRACE = timedelta(seconds=MISFIRE_GRACE_SECONDS)

# For each type, the fields that it needs and those that it may have.
_FIELDS = {
    "once": ({"due_at_utc"}, set[str]()),
    "interval": ({"every_seconds"}, {"start_at_utc", "end_at_utc"}),
    "calendar": ({"timezone", "minute"}, {"hour", "day_of_month", "month", "day_of_week"}),
}
_RANGES = {
    "minute": range(60),
    "hour": range(24),
    "day_of_month": range(1, 32),
    "month": range(1, 13),
    "day_of_week": range(8),  # Sunday is both 0 and 7
}
_RAREST_DAYS = 41 * 366  # the longest wait for a 29 February on a given weekday


class Values(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Literal["any", "values"]
    values: list[int] = []


CalendarField = int | list[int] | Values | None


class Trigger(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    type: Literal["once", "interval", "calendar"]
    due_at_utc: Moment | None = None
    every_seconds: Seconds | None = None
    start_at_utc: Moment | None = None
    end_at_utc: Moment | None = None
    timezone: Name | None = None
    minute: CalendarField = None
    hour: CalendarField = None
    day_of_month: CalendarField = None
    month: CalendarField = None
    day_of_week: CalendarField = None


def _invalid(problem: str) -> InputError:
    return InputError(problem, code="invalid_trigger")


def check_trigger(trigger: Trigger) -> None:
    """Raises InputError."""
    needed, allowed = _FIELDS[trigger.type]
    given = {name for name in trigger.__struct_fields__[1:] if getattr(trigger, name) is not None}
    if missing := needed - given:
        raise _invalid(f"a trigger of type {trigger.type} needs {' and '.join(sorted(missing))}")
    if extra := given - needed - allowed:
        raise _invalid(f"a trigger of type {trigger.type} has no {min(extra)}")
    for moment in trigger.due_at_utc, trigger.start_at_utc, trigger.end_at_utc:
        if moment and not 1970 <= moment.year <= LAST_YEAR:
            raise _invalid(f"a trigger's times lie in the years 1970 to {LAST_YEAR}")
    for name, valid in _RANGES.items():
        if not (values := _values(trigger, name)) or not values.issubset(valid):
            raise _invalid(f"trigger.{name} takes numbers from {valid[0]} to {valid[-1]}")


def first_due(trigger: Trigger, now: datetime, last_due: datetime | None) -> datetime:
    """A start that has only just passed still counts. Raises InputError if nothing lies ahead."""
    start = trigger.due_at_utc or trigger.start_at_utc
    after = now
    if start and now - GRACE <= start <= now:
        after = start - timedelta.resolution
    if due := next_due(trigger, max(after, last_due or after)):
        return due
    raise _invalid(f"this trigger would never fire; it is now {now.isoformat(timespec='seconds')}")


def next_due(trigger: Trigger, after: datetime) -> datetime | None:
    """The first time later than `after`, in UTC. Raises InputError for an unknown time zone."""
    if trigger.due_at_utc:
        return trigger.due_at_utc.astimezone(UTC) if trigger.due_at_utc > after else None
    if trigger.start_at_utc and trigger.every_seconds:
        start = trigger.start_at_utc
        step = timedelta(seconds=trigger.every_seconds)
        due = start + max((after - start) // step + 1, 0) * step
        return None if trigger.end_at_utc and due > trigger.end_at_utc else due.astimezone(UTC)
    return _next_on_calendar(trigger, after)


def moved_back(
    trigger: Trigger, due: datetime, now: datetime, *, is_under_way: bool
) -> tuple[Trigger, datetime] | None:
    """The trigger and its next time, if the clock has gone back by more than a whole period.

    A smaller step back is waited out, so that nothing fires twice.
    """
    if trigger.every_seconds and trigger.start_at_utc:
        step = timedelta(seconds=trigger.every_seconds)
        if not is_under_way or due - now <= 2 * step:
            return None
        sooner = due - (due - now) // step * step
        return structs.replace(trigger, start_at_utc=min(trigger.start_at_utc, sooner)), sooner
    if trigger.type == "calendar" and (first := next_due(trigger, now)) and first < due:
        second = next_due(trigger, first)
        if second is not None and second < due:
            return trigger, first
    return None


def _values(trigger: Trigger, name: str) -> set[int]:
    field: CalendarField = getattr(trigger, name)
    if field is None or field == Values("any"):
        return set(_RANGES[name])
    if isinstance(field, Values):
        return set(field.values)
    return {field} if isinstance(field, int) else set(field)


def _zone(name: str) -> tzinfo:
    if name == "UTC":  # a page then downloads no zone data
        return UTC
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise _invalid(
            f"there is no time zone {name!a} here; spell it as in Europe/Berlin or UTC"
        ) from None


def _next_on_calendar(trigger: Trigger, after: datetime) -> datetime | None:
    zone = _zone(trigger.timezone or "")
    minutes, hours, days, months, weekdays = (_values(trigger, name) for name in _RANGES)
    weekdays = {weekday % 7 for weekday in weekdays}
    yesterday = after.astimezone(zone).toordinal() - 1  # a gap can push its times into today
    for day in map(date.fromordinal, range(yesterday, yesterday + _RAREST_DAYS)):
        if day.month in months and day.day in days and day.isoweekday() % 7 in weekdays:
            later = [at for at in _moments(day, hours, minutes, zone) if at > after]
            if later:
                return min(later)
    return None


def _moments(day: date, hours: set[int], minutes: set[int], zone: tzinfo) -> list[datetime]:
    """When the clocks change, a time of day comes once, and an hourly rhythm goes on unbroken.

    Fold 0 reads a time with the offset from before the change, so a repeated time is its first
    pass, and a skipped 02:30 is 03:30.
    """
    moments = []
    for hour in hours:
        for minute in minutes:
            local = datetime(day.year, day.month, day.day, hour, minute, tzinfo=zone)
            first = local.astimezone(UTC)
            second = local.replace(fold=1).astimezone(UTC)
            if len(hours) < 24:
                moments.append(first)
            elif first <= second:  # else the clocks skipped it
                moments += first, second
    return moments

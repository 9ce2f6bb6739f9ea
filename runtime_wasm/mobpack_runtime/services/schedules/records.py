"""What is stored of a schedule and of its occurrences."""

from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.limits.services import MAX_SPAN_SECONDS
from mobpack_runtime.services.schedules.triggers import GRACE, Trigger
from mobpack_runtime.services.values import Name, Seconds, Text

Status = Literal["active", "paused", "finished", "deleted"]
OverlapPolicy = Literal["skip_if_running", "allow_concurrent"]
MissingTargetPolicy = Literal["mark_misfired", "skip"]
OccurrenceStatus = Literal["started", "skipped", "misfired", "failed"]


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Action(Part, frozen=True):
    type: Literal["send", "prompt"]
    content: str = ""
    prompt: str = ""


class Target(Part, frozen=True):
    type: Literal["member", "flow", "current_session"]
    target_kind: Literal["mob", "session"] = "mob"
    mob_id: str | None = None
    member_id: Name | None = None
    action: Action | None = None
    flow_id: Name | None = None
    params: dict[str, Any] = {}


class MisfirePolicy(Part, frozen=True):
    type: Literal["skip", "catch_up_within"]
    window_seconds: Seconds | None = None

    def __post_init__(self) -> None:
        if (self.type == "skip") != (self.window_seconds is None):
            raise ValueError("window_seconds goes with the type catch_up_within, which needs it")

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self.window_seconds) if self.window_seconds else GRACE


def default_misfire_policy(trigger: Trigger) -> MisfirePolicy:
    """What recurs comes again. What is due once would be lost, so it fires however late."""
    if trigger.type == "once":
        return MisfirePolicy("catch_up_within", MAX_SPAN_SECONDS)
    return MisfirePolicy("skip")


class Occurrence(Struct, frozen=True):
    """`started` is committed with the work. Follow it by its `work_ref` or `run_id`."""

    occurrence_id: str
    due_at_utc: datetime
    at_utc: datetime
    status: OccurrenceStatus
    reason: str = ""
    work_ref: str | None = None
    run_id: str | None = None


class Schedule(Struct, frozen=True, kw_only=True):
    schedule_id: str
    name: Text = ""
    description: Text = ""
    trigger: Trigger
    target: Target
    misfire_policy: MisfirePolicy = MisfirePolicy("skip")
    overlap_policy: OverlapPolicy = "skip_if_running"
    missing_target_policy: MissingTargetPolicy = "mark_misfired"
    author: str | None = None  # the owner key of the agent that made it
    status: Status = "active"
    reason: str = ""  # why the runtime paused it
    next_due_utc: datetime | None = None
    last_due_utc: datetime | None = None
    occurrences: int = 0


class Allowance(Struct, frozen=True):
    """What an agent's schedule may spend: the rest of the budget that the agent was working on."""

    budget: str
    left: Limits
    model: str | None
    is_run: bool


class Entry(Struct, omit_defaults=True):
    """A schedule, and what only its driver needs."""

    schedule: Schedule
    running: str = ""  # the work ref or run id of what it started last
    allowance: Allowance | None = None
    ceiling: tuple[str, ...] | None = None  # the tools that its turns may use
    starts_at_creation: bool = False  # an interval that was given no start
    has_default_misfire_policy: bool = False  # which then follows its trigger

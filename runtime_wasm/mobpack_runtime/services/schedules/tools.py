"""The tools with which an agent schedules work. The RPC methods take the same arguments."""

from collections.abc import Sequence

from msgspec.structs import asdict

from mobpack_runtime.agent.tools import CallContext, Tool
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.limits.services import DEFAULT_PAGE
from mobpack_runtime.services.schedules.records import (
    MisfirePolicy,
    MissingTargetPolicy,
    OverlapPolicy,
    Target,
)
from mobpack_runtime.services.schedules.service import Schedules
from mobpack_runtime.services.schedules.triggers import Trigger
from mobpack_runtime.services.values import PageSize, now


class _Settings(Arguments, frozen=True, kw_only=True):
    name: str | None = None
    description: str | None = None
    misfire_policy: MisfirePolicy | None = None
    overlap_policy: OverlapPolicy | None = None
    missing_target_policy: MissingTargetPolicy | None = None


class Create(_Settings, frozen=True):
    trigger: Trigger
    target: Target


class Update(_Settings, frozen=True):
    schedule_id: str
    trigger: Trigger | None = None
    target: Target | None = None


class OfSchedule(Arguments, frozen=True):
    schedule_id: str


class Latest(OfSchedule, frozen=True):
    limit: PageSize = DEFAULT_PAGE


class ScheduleTools:
    def __init__(self, mob: MobContext) -> None:
        self._mob = mob

    def all(self) -> Sequence[Tool]:
        return [
            typed_tool(self.meerkat_schedule_create, Create),
            typed_tool(self.meerkat_schedule_get, OfSchedule, read_only=True),
            typed_tool(self.meerkat_schedule_list, Arguments, read_only=True),
            typed_tool(self.meerkat_schedule_update, Update),
            typed_tool(self.meerkat_schedule_pause, OfSchedule),
            typed_tool(self.meerkat_schedule_resume, OfSchedule),
            typed_tool(self.meerkat_schedule_delete, OfSchedule),
            typed_tool(self.meerkat_schedule_occurrences, Latest, read_only=True),
        ]

    async def meerkat_schedule_create(self, args: Create, call: CallContext) -> object:
        """Have work start later, or regularly. Triggers: {"type": "once", "due_at_utc":
        "2030-01-31T09:00:00Z"}; {"type": "interval", "every_seconds": 3600}; {"type": "calendar",
        "timezone": "Europe/Berlin", "minute": 0, "hour": 9, "day_of_week": [1, 5]}, where Sunday
        is 0. Targets: yourself, {"type": "current_session", "action": {"type": "send", "content":
        "..."}}; a peer, {"type": "member", "member_id": "...", "action": ...}; or {"type": "flow",
        "flow_id": "...", "params": {}}. meerkat_schedule_list tells the present time."""
        return await Schedules(self._mob, call).create(**asdict(args))

    async def meerkat_schedule_get(self, args: OfSchedule, call: CallContext) -> object:
        """Read one of your schedules."""
        return await Schedules(self._mob, call).get(args.schedule_id)

    async def meerkat_schedule_list(self, _: Arguments, call: CallContext) -> object:
        """List your active and paused schedules, and tell the present time."""
        schedules = await Schedules(self._mob, call).live()
        return {"now_utc": now(self._mob.log.clock), "schedules": schedules}

    async def meerkat_schedule_update(self, args: Update, call: CallContext) -> object:
        """Replace the parts of a schedule that you give."""
        return await Schedules(self._mob, call).update(**asdict(args))

    async def meerkat_schedule_pause(self, args: OfSchedule, call: CallContext) -> object:
        """Stop a schedule from firing until you resume it."""
        return await Schedules(self._mob, call).pause(args.schedule_id)

    async def meerkat_schedule_resume(self, args: OfSchedule, call: CallContext) -> object:
        """Let a paused schedule fire again, from its next time on."""
        return await Schedules(self._mob, call).resume(args.schedule_id)

    async def meerkat_schedule_delete(self, args: OfSchedule, call: CallContext) -> object:
        """End a schedule for good."""
        return await Schedules(self._mob, call).delete(args.schedule_id)

    async def meerkat_schedule_occurrences(self, args: Latest, call: CallContext) -> object:
        """See when a schedule was last due, and whether its work started."""
        return {"occurrences": await Schedules(self._mob, call).occurrences(**asdict(args))}

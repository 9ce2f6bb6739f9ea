"""The one way to make and manage schedules, for host programs, tools and RPC alike."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any, Self, TypedDict, Unpack

from msgspec import structs

from mobpack_runtime.agent.tools import CallContext
from mobpack_runtime.engine.context import HasContext, MobContext
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits import services as limits
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.services.schedules import targets
from mobpack_runtime.services.schedules.allowances import allowance_on
from mobpack_runtime.services.schedules.book import not_found
from mobpack_runtime.services.schedules.records import (
    Entry,
    MisfirePolicy,
    MissingTargetPolicy,
    Occurrence,
    OverlapPolicy,
    Schedule,
    Target,
    default_misfire_policy,
)
from mobpack_runtime.services.schedules.triggers import Trigger, check_trigger, first_due, next_due
from mobpack_runtime.services.scheduling import ScheduleFeature
from mobpack_runtime.services.values import checked, now, owner_key
from mobpack_runtime.state.ids import is_unnamed


class Settings(TypedDict, total=False):
    name: str | None
    description: str | None
    misfire_policy: MisfirePolicy | Mapping[str, Any] | None
    overlap_policy: OverlapPolicy | None
    missing_target_policy: MissingTargetPolicy | None


class Schedules:
    """The schedules of an open mob and of its children.

    With `call`, it acts for that agent, sees only the agent's own schedules, and leaves the commit
    to the turn. Otherwise a change is committed before its method returns. Methods raise InputError
    or MobError, whose `code` says why, and StoreError.
    """

    def __init__(self, mob: MobContext, call: CallContext | None) -> None:
        self._mob = mob
        self._call = call
        self._author = owner_key(mob.id, call.identity) if call else None
        self._driver = ScheduleFeature.driver_of(mob)
        self._book = self._driver.book

    @classmethod
    def of(cls, mob: HasContext) -> Self:
        """The schedules of an open `Mob`."""
        return cls(mob.context, None)

    @asynccontextmanager
    async def _held(self) -> AsyncIterator[None]:
        async with self._driver.changing:
            await self._book.load()
            self._mob.require_open()
            yield
            self._driver.arm()
        if self._call is None:
            await self._mob.log.journal.sync()

    async def _readable(self) -> None:
        """A reader does not wait for a firing, which may be waiting for the host's hooks."""
        self._mob.require_open()
        if not self._book.is_loaded:
            await self._driver.start()
        await self._mob.log.journal.catch_up()

    async def _find(self, schedule_id: str) -> Entry:
        entry = await self._book.find(schedule_id)
        if self._author not in (None, entry.schedule.author):
            raise not_found(schedule_id)
        return entry

    async def _live(self, schedule_id: str) -> Entry:
        """A copy, so that a refused change leaves no trace."""
        entry = await self._find(schedule_id)
        if schedule_id not in self._book.live:
            raise MobError(
                f"{schedule_id} is {entry.schedule.status}; create a new schedule",
                code="invalid_transition",
            )
        return structs.replace(entry)

    async def create(
        self,
        trigger: Trigger | Mapping[str, Any],
        target: Target | Mapping[str, Any],
        **settings: Unpack[Settings],
    ) -> Schedule:
        async with self._held():
            self._check_lasting()
            self._check_room()
            fields = {"schedule_id": f"schedule-{self._book.count + 1}", "author": self._author}
            given = {"trigger": trigger, "target": target, **_given(settings)}
            entry = Entry(checked(fields | given, Schedule))
            entry.has_default_misfire_policy = "misfire_policy" not in given
            self._aim(entry)
            self._time(entry)
            self._fund(entry)
            self._book.add(entry)
        return entry.schedule

    async def update(
        self,
        schedule_id: str,
        *,
        trigger: Trigger | Mapping[str, Any] | None = None,
        target: Target | Mapping[str, Any] | None = None,
        **settings: Unpack[Settings],
    ) -> Schedule:
        """Change what is given. An agent's schedule becomes the host's if the host aims it anew."""
        async with self._held():
            entry = await self._live(schedule_id)
            fields = structs.asdict(entry.schedule) | _given(settings)
            if target is not None:
                fields |= {"target": target, "author": self._author}
                entry.allowance = entry.ceiling = None
            if trigger is not None:
                fields["trigger"] = trigger
            if settings.get("misfire_policy") is not None:
                entry.has_default_misfire_policy = False
            entry.schedule = checked(fields, Schedule)
            if target is not None or self._call:
                self._aim(entry)
            if trigger is not None:
                self._time(entry)
            self._fund(entry)
            self._book.save(entry)
        return entry.schedule

    async def pause(self, schedule_id: str) -> Schedule:
        async with self._held():
            entry = await self._live(schedule_id)
            return self._save(entry, status="paused")

    async def resume(self, schedule_id: str) -> Schedule:
        """What was due during the pause is passed over. The host gives an agent's a new budget."""
        async with self._held():
            entry = await self._live(schedule_id)
            moment = now(self._mob.log.clock)
            schedule = entry.schedule
            root = self._driver.root
            if schedule.status == "active":
                return schedule
            due = schedule.next_due_utc
            if due and due < moment:  # with none ahead, the misfire policy decides on the last
                due = next_due(schedule.trigger, moment) or due
            if self._call:
                self._aim(entry)
                self._fund(entry)
            elif schedule.author:
                entry.allowance = allowance_on(root, root.budgets.open(root.log))
            return self._save(entry, status="active", reason="", next_due_utc=due)

    async def delete(self, schedule_id: str) -> Schedule:
        """Work that has started goes on, and the record of its occurrences stays."""
        async with self._held():
            entry = await self._find(schedule_id)
            if schedule_id not in self._book.live:
                return entry.schedule
            return self._save(entry, status="deleted", next_due_utc=None)

    async def get(self, schedule_id: str) -> Schedule:
        await self._readable()
        return (await self._find(schedule_id)).schedule

    async def occurrences(
        self, schedule_id: str, limit: int = limits.DEFAULT_PAGE
    ) -> list[Occurrence]:
        """The latest ones, oldest first."""
        schedule = await self.get(schedule_id)
        return await self._book.occurrences(schedule, min(max(limit, 0), MAX_PAGE))

    async def live(self) -> list[Schedule]:
        """The active and the paused schedules, oldest first."""
        await self._readable()
        schedules = [entry.schedule for entry in self._book.live.values()]
        return [schedule for schedule in schedules if self._author in (None, schedule.author)]

    async def fire_due(self) -> None:
        """Look at the clock now. A running mob does this by itself."""
        self._mob.require_open()
        await self._driver.fire_due()
        await self._mob.log.journal.sync()

    def _save(self, entry: Entry, **changes: object) -> Schedule:
        entry.schedule = structs.replace(entry.schedule, **changes)
        self._book.save(entry)
        return entry.schedule

    def _check_lasting(self) -> None:
        if self._mob.setup.options.ends_with_run and is_unnamed(self._mob.id):
            raise MobError(
                "nothing can be scheduled here, because this mob ends with its run. Say so; a mob "
                "that has a name, or a server, can keep a schedule",
                code="mob_not_kept",
            )

    def _check_room(self) -> None:
        live = self._book.live.values()
        if len(live) >= limits.MAX_SCHEDULES:
            problem = f"a mob may have {limits.MAX_SCHEDULES} schedules"
        elif self._call and sum(1 for e in live if e.schedule.author) >= limits.MAX_AGENT_SCHEDULES:
            problem = f"the agents of a mob may have {limits.MAX_AGENT_SCHEDULES} schedules"
        else:
            return
        raise MobError(f"{problem}; delete one first", code="too_many_schedules")

    def _aim(self, entry: Entry) -> None:
        mob = self._mob
        call = self._call
        target = targets.settled(mob, entry.schedule.target, call.identity if call else None)
        if call:
            entry.ceiling = targets.ceiling_for(mob, call.identity, target, call.permitted)
        entry.schedule = structs.replace(entry.schedule, target=target)

    def _time(self, entry: Entry) -> None:
        trigger = entry.schedule.trigger
        moment = now(self._mob.log.clock)
        check_trigger(trigger)
        entry.starts_at_creation = trigger.start_at_utc is None
        if entry.has_default_misfire_policy:
            policy = default_misfire_policy(trigger)
            entry.schedule = structs.replace(entry.schedule, misfire_policy=policy)
        if trigger.every_seconds:
            if self._call and trigger.every_seconds < limits.MIN_AGENT_INTERVAL_SECONDS:
                raise InputError(
                    f"every_seconds must be at least {limits.MIN_AGENT_INTERVAL_SECONDS}",
                    code="invalid_trigger",
                )
            start = moment + timedelta(seconds=trigger.every_seconds)
            trigger = structs.replace(trigger, start_at_utc=trigger.start_at_utc or start)
        due = first_due(trigger, moment, entry.schedule.last_due_utc)
        entry.schedule = structs.replace(entry.schedule, trigger=trigger, next_due_utc=due)

    def _fund(self, entry: Entry) -> None:
        if self._call:
            budget = self._mob.members.budget_of(self._call.identity)
            entry.allowance = allowance_on(self._driver.root, budget)


def _given(settings: Settings) -> dict[str, Any]:
    if unknown := settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"unexpected argument '{min(unknown)}'")
    return {name: value for name, value in settings.items() if value is not None}

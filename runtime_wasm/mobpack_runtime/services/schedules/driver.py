"""Firing schedules.

Only the process that holds a mob has its driver. An occurrence, the work that it starts and the
schedule's next time are recorded with no wait between them, so a crash keeps all three or none.
"""

import asyncio
from collections import deque
from datetime import datetime, timedelta

from msgspec import structs

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.errors import InputError, MobpackError, StoreError
from mobpack_runtime.limits import services as limits
from mobpack_runtime.services.schedules import targets
from mobpack_runtime.services.schedules.allowances import renewed
from mobpack_runtime.services.schedules.book import Book
from mobpack_runtime.services.schedules.records import Entry, Occurrence, OccurrenceStatus
from mobpack_runtime.services.schedules.triggers import moved_back, next_due
from mobpack_runtime.services.values import now
from mobpack_runtime.state.marks import SCHEDULED_PREFIX

_MINUTE = timedelta(minutes=1)


class Driver:
    def __init__(self, root: MobContext) -> None:
        self.root = root
        self.book = Book(root.log.journal, root.id)
        self.changing = asyncio.Lock()  # so that a schedule stays as it is while it fires
        self.is_armed = False
        self._timer: asyncio.TimerHandle | None = None
        self._agent_firings = deque[datetime](maxlen=limits.MAX_AGENT_FIRINGS_PER_MINUTE)

    async def start(self) -> None:
        async with self.changing:
            await self.book.load()
            self.arm()

    def stop(self) -> None:
        self._cancel_timer()
        if self.root.state.status != "Running":  # a mob that is only closed stays listed
            self._set_armed(False)

    def _set_armed(self, is_armed: bool) -> None:
        if is_armed != self.is_armed:
            self.is_armed = is_armed
            self.root.log.journal.put(SCHEDULED_PREFIX + self.root.id, b"" if is_armed else None)

    def _active(self) -> list[Entry]:
        return [entry for entry in self.book.live.values() if entry.schedule.status == "active"]

    def arm(self) -> None:
        """Call this after any change to a schedule."""
        root = self.root
        loop = asyncio.get_running_loop()
        if not root.is_open:
            return
        times = [due for entry in self._active() if (due := entry.schedule.next_due_utc)]
        self._set_armed(bool(times) and root.state.status == "Running")
        if self.is_armed:
            wait = min(min(times).timestamp() - root.log.clock(), limits.CLOCK_CHECK_SECONDS)
            when = loop.time() + max(wait, limits.SHORTEST_WAIT_SECONDS)
            if self._timer is None or when < self._timer.when():  # never put off what is due
                self._cancel_timer()
                self._timer = loop.call_at(when, self._wake)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _wake(self) -> None:
        self._timer = None
        self.root.in_background(self.fire_due())

    async def fire_due(self) -> None:
        """Raises StoreError."""
        async with self.changing:
            await self.book.load()
            try:
                for entry in self._active():
                    try:
                        await self._serve(entry)
                    except InputError as error:  # its budget is over, or its time zone is unknown
                        self._change(entry, status="paused", reason=str(error))
            finally:
                self.arm()

    def _change(self, entry: Entry, **changes: object) -> None:
        entry.schedule = structs.replace(entry.schedule, **changes)
        self.book.save(entry)

    async def _serve(self, entry: Entry) -> None:
        if entry.allowance and self.root.is_working:
            allowance = await renewed(self.root, entry.allowance)
            if allowance != entry.allowance:
                entry.allowance = allowance
                self.book.save(entry)
        moment = now(self.root.log.clock)
        self._follow_clock_back(entry, moment)
        started = 0
        while self.root.is_working and (due := entry.schedule.next_due_utc) and due <= moment:
            if entry.allowance and self.root.budgets.stop_of(entry.allowance.budget):
                return  # its run is just ending
            oldest = moment - entry.schedule.misfire_policy.window
            # One record stands for a whole stretch of occurrences that do not start.
            if due < oldest:
                late = f"it was {(moment - due).total_seconds():.0f} s late"
                self._record(entry, oldest - timedelta.resolution, "misfired", late)
            elif started == limits.MAX_CATCH_UP:
                self._record(entry, moment, "misfired", f"only {started} may catch up at once")
            elif objection := self._objection(entry, moment):
                self._record(entry, moment, "skipped", objection)
            else:
                started += 1
                await self._fire(entry, due, moment)

    def _follow_clock_back(self, entry: Entry, moment: datetime) -> None:
        """A next time that was worked out under a clock far ahead would stop the schedule."""
        schedule = entry.schedule
        if schedule.next_due_utc is None:
            return
        is_under_way = schedule.last_due_utc is not None or entry.starts_at_creation
        moved = moved_back(
            schedule.trigger, schedule.next_due_utc, moment, is_under_way=is_under_way
        )
        if moved is not None:
            trigger, due = moved
            self._change(entry, trigger=trigger, next_due_utc=due)

    def _objection(self, entry: Entry, moment: datetime) -> str:
        schedule = entry.schedule
        firings = self._agent_firings
        if schedule.overlap_policy == "skip_if_running" and targets.is_running(self.root, entry):
            return f"{entry.running} is still running"
        is_at_limit = len(firings) == firings.maxlen and abs(moment - firings[0]) < _MINUTE
        if schedule.author and is_at_limit:
            return f"the agents' schedules may fire {firings.maxlen} times a minute"
        return ""

    async def _fire(self, entry: Entry, due: datetime, moment: datetime) -> None:
        schedule = entry.schedule
        next_due(schedule.trigger, due)  # if this cannot be told, no work must have started
        try:
            entry.running = await targets.start(self.root, entry, _occurrence_id(entry))
        except StoreError:
            raise
        except MobpackError as error:
            status: OccurrenceStatus = "failed"
            if error.code in targets.MISSING:
                status = "skipped" if schedule.missing_target_policy == "skip" else "misfired"
            if self.root.is_working:  # else it is due again when the mob goes on
                self._record(entry, moment, status, str(error))
            return
        if schedule.author:
            self._agent_firings.append(moment)
        self._record(entry, due, "started")

    def _record(
        self, entry: Entry, through: datetime, status: OccurrenceStatus, reason: str = ""
    ) -> None:
        """Record the occurrence that is due, and move on to the first one after `through`."""
        schedule = entry.schedule
        due = schedule.next_due_utc
        assert due is not None
        following = next_due(schedule.trigger, through)
        started = entry.running if status == "started" else None
        is_flow = schedule.target.type == "flow"
        occurrence = Occurrence(
            occurrence_id=_occurrence_id(entry),
            due_at_utc=due,
            at_utc=now(self.root.log.clock),
            status=status,
            reason=reason,
            work_ref=None if is_flow else started,
            run_id=started if is_flow else None,
        )
        self._change(
            entry,
            occurrences=self.book.record(schedule, occurrence),
            last_due_utc=due,
            next_due_utc=following,
            status="active" if following else "finished",
        )


def _occurrence_id(entry: Entry) -> str:
    schedule = entry.schedule
    assert schedule.next_due_utc is not None
    return f"{schedule.schedule_id}@{schedule.next_due_utc.isoformat().replace('+00:00', 'Z')}"

"""A run's time limit. Time counts only while the run is driven, awake, and waits for no person."""

from functools import partial

from mobpack_runtime.countdown import Countdown
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.state import events as ev

_TOLERATED_DRIFT_MS = 2_000


class Deadline:
    def __init__(self, mob: MobContext, start: ev.FlowStarted) -> None:
        self._mob = mob
        self._run_id = start.run_id
        self._budget = mob.state.budgets[start.run_id]
        self._seconds = float(mob.budgets.limits_of(start.run_id).max_seconds)
        cause = "time_limit"
        source = "the limit max_seconds or the pack's budget"
        flow_limits = mob.team.definition.limits
        flow_ms = flow_limits.max_flow_duration_ms if flow_limits and start.flow_id else None
        if flow_ms is not None and flow_ms / 1000 <= self._seconds:
            self._seconds = flow_ms / 1000
            cause = "step_error"
            source = "limits.max_flow_duration_ms"
        reason = f"the run took more than {self._seconds:g} s ({source})"
        self._countdown = Countdown(
            self._seconds - self._journal_ms() / 1000,
            partial(mob.budgets.stop, start.run_id, cause, reason),
            clock=mob.people.working_time,
            on_slice=self.correct_journal,
        )

    def cancel(self) -> None:
        self._countdown.cancel()

    def _journal_ms(self) -> int:
        """The time used, as the next process to drive the run would take it to be."""
        since_last_use = int(self._mob.log.clock() * 1000) - self._budget.last_active
        return self._budget.active_ms + max(since_last_use, 0)

    def correct_journal(self) -> None:
        """The journal goes by the wall clock, which runs on while a laptop is closed."""
        counted_ms = int((self._seconds - self._countdown.seconds_left) * 1000)
        has_drifted = self._journal_ms() - counted_ms > _TOLERATED_DRIFT_MS
        if has_drifted and not self._mob.people.are_awaited():  # an answer excuses its own wait
            self._mob.log.record(ev.TimeCorrected(self._run_id, counted_ms))

"""What all the nodes of one run share."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.runs.outputs import step_output
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.supervisor import Supervision
from mobpack_runtime.runs.values import Values
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState
from mobpack_runtime.team.definition.types import FlowLimits


class FlowRun:
    def __init__(
        self, mob: MobContext, state: RunState, texts: dict[int, str], files: dict[str, Any]
    ) -> None:
        """`texts` has the replies that `state` has recorded so far, by number. `files` is what
        templates read of its input files.
        """
        flow_id = state.start.flow_id or ""
        self.mob = mob
        self.id = state.start.run_id
        self.state = state
        self.texts = texts
        self._files = files
        self.record = mob.log.record
        self.flow = mob.team.definition.flows[flow_id]
        self.extras = mob.team.extension.flow(flow_id)
        self.plan = FramePlan(self.flow.frame())
        self.limits = mob.budgets.limits_of(self.id)
        self.flow_limits = mob.team.definition.limits or FlowLimits()
        self.supervision = Supervision(mob, state, self.limits)
        self.values = self.values_after(len(state.steps))
        self.calls_under_way = 0  # these are let finish when the run's budget is spent
        self._tasks: set[asyncio.Task[None]] = set()

    def values_after(self, count: int) -> Values:
        """As they were when so many steps had completed."""
        values = Values(self.state.start.params, dict(self.plan.steps()), self._files)
        for step in self.state.steps.values():
            if values.count < count and type(ended := step.ended) is ev.StepCompleted:
                values.add(ended.step_id, ended.place, step_output(step, ended, self.texts))
        return values

    def is_open(self) -> bool:
        """False once the run has ended, though some of its work may only be ending now."""
        return self.mob.state.runs.get(self.id) is self.state

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """For a step that waits for something other than a member. It ends with the run."""
        task = self.mob.in_background(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Marks work that is no member's turn, so that the run is not taken for idle or parked."""
        family = self.mob.family
        self.calls_under_way += 1
        family.calls_outside_turns += 1
        try:
            yield
        finally:
            self.calls_under_way -= 1
            family.calls_outside_turns -= 1
            family.work_ended(self.id)

    def cancel_background(self) -> None:
        for task in self._tasks:
            task.cancel()

    def is_stopped(self) -> bool:
        return self.mob.budgets.stop_of(self.id) is not None

    def may_repeat(self, attempt: int) -> bool:
        """Whether a failed attempt, counted from 0, may be followed by another."""
        retries = min(self.flow_limits.max_step_retries or 0, self.limits.max_step_retries)
        return attempt < retries and not self.is_stopped()

    def abort(self, cause: str, reason: str) -> None:
        self.mob.budgets.stop(self.id, cause, reason)

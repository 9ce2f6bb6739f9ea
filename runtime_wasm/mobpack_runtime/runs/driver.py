"""Driving one run, from its start or from the journal, to its one final event."""

import asyncio
from typing import Any

from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, CANCEL_REQUESTED, CONCLUDED
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.limits.runs import CANCEL_GRACE_SECONDS
from mobpack_runtime.runs.deadline import Deadline
from mobpack_runtime.runs.flow_run import FlowRun
from mobpack_runtime.runs.reports import end_run
from mobpack_runtime.runs.scheduler import Scheduler
from mobpack_runtime.runs.steps.kind import Verdict
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState
from mobpack_runtime.state.summaries import RunError, RunSummary

_FAILURES_NAMED = 5


class RunDriver:
    """A run ends when it has a verdict or was stopped, and none of its work is left."""

    def __init__(
        self, mob: MobContext, state: RunState, texts: dict[int, str], files: dict[str, Any]
    ) -> None:
        self._mob = mob
        self._loop = asyncio.get_running_loop()
        self._grace: asyncio.Handle | None = None
        self._detached = False
        self.id = state.start.run_id
        self.state = state
        self.texts = texts  # of its steps' replies, by number
        self.budget = mob.state.budgets[self.id]
        self.ended: asyncio.Future[RunSummary] = self._loop.create_future()
        mob.family.watch_quiet(self.id, self._check)
        mob.budgets.stopped.connect(self._check)
        self._open_span()
        self._deadline = Deadline(mob, state.start)
        self._verdict: Verdict | None = None
        self._flow: FlowRun | None = None
        if state.start.flow_id is None:
            self._verdict = "completed"  # a conversation only has to fall quiet
        else:
            self._flow = FlowRun(mob, state, texts, files)
            Scheduler(self._flow).start(self._root_ended)
        self._check()

    def _open_span(self) -> None:
        mob = self._mob
        start = self.state.start
        if tracer := mob.setup.tracer:
            name = f"{mob.team.name}/{start.flow_id}" if start.flow_id else mob.team.name
            attributes = {
                "gen_ai.operation.name": "invoke_workflow",
                "gen_ai.workflow.name": name,
                "mobpack.run.id": self.id,
                "mobpack.mob.id": mob.id,
            }
            parent = mob.spans.get(start.parent_budget)
            mob.spans[self.id] = tracer.span(f"invoke_workflow {name}", attributes, parent)

    def _root_ended(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._check()

    def _check(self) -> None:
        # Later, because this may be called from the middle of a step.
        self._loop.call_soon(self._end_if_done)

    def _end_if_done(self) -> None:
        if self._detached:
            return
        stop = self._mob.budgets.stop_of(self.id)
        is_cut_off = stop is not None and stop.cause != BUDGET_EXHAUSTED
        awaits_calls = self._flow is not None and self._flow.calls_under_way and not is_cut_off
        if (stop or self._verdict) and self._mob.family.is_quiet(self.id) and not awaits_calls:
            self._end()
        elif is_cut_off and self._grace is None:
            self._grace = self._loop.call_later(self._grace_seconds(), self._end)

    def _grace_seconds(self) -> float:
        limits = self._mob.team.definition.limits
        if limits is None or limits.cancel_grace_timeout_ms is None:
            return CANCEL_GRACE_SECONDS
        return min(limits.cancel_grace_timeout_ms / 1000, CANCEL_GRACE_SECONDS)

    def _end(self) -> None:
        error = self._error()
        self.detach(error.cause if error else None)
        self.ended.set_result(end_run(self._mob.log, self.state, error))
        self._mob.family.work_ended(self.state.start.parent_budget)

    def detach(self, error: str | None = "interrupted") -> None:
        """Stop driving. The run stays in the journal."""
        if self._detached:
            return
        self._detached = True
        self._deadline.correct_journal()
        self._deadline.cancel()
        if self._flow is not None:
            self._flow.cancel_background()
        if self._grace is not None:
            self._grace.cancel()
        self._mob.family.unwatch_quiet(self.id)
        self._mob.budgets.stopped.disconnect(self._check)
        if span := self._mob.spans.pop(self.id, None):
            span.end(error=error)

    def _error(self) -> RunError | None:
        stop = self._mob.budgets.stop_of(self.id)
        if stop is not None and stop.cause == CONCLUDED:
            return None if stop.budget == self.id else RunError(CANCEL_REQUESTED, "concluded")
        if stop is not None:
            return RunError(stop.cause, stop.reason)
        if self.state.start.flow_id is None:
            return _error_of_conversation(self.state)
        return None if self._verdict == "completed" else _error_of_flow(self.state)


def _error_of_conversation(run: RunState) -> RunError | None:
    turn = run.lead_turn
    if turn is not None and turn.status == "completed":
        return None
    why = (turn.error or turn.status) if turn else "it retired before it answered"
    return RunError("turn_error", f"{run.start.lead}: {why}")


def _error_of_flow(run: RunState) -> RunError:
    failures = [
        f"step '{step.ended.step_id}' failed: {step.ended.reason}"
        for step in run.steps.values()
        if type(step.ended) is ev.StepFailed
    ]
    failures += [
        f"loop '{loop.loop_id}' failed: {loop.reason}"
        for loop in run.loops.values()
        if loop.status == "failed" and loop.reason
    ]
    message = "; ".join(failures[-_FAILURES_NAMED:])
    if run.escalation_error:
        unheard = f"the supervisor could not be told: {run.escalation_error}"
        return RunError("supervisor_escalation", f"{message}; {unheard}")
    return RunError("step_error", message)

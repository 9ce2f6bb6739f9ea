"""Driving one run, from its start or from the journal, to its one final event."""

import asyncio

from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED, CANCEL_REQUESTED, CONCLUDED
from mobpack_runtime.engine.operations import MemberOperations
from mobpack_runtime.limits.runs import CANCEL_GRACE_SECONDS, POLL_SECONDS
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.reports import RunError, RunSummary, end_run
from mobpack_runtime.runs.scheduler import Scheduler, Verdict
from mobpack_runtime.runs.steps import Steps
from mobpack_runtime.runs.values import Values
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState
from mobpack_runtime.team.definition.types import FlowLimits

_FAILURES_NAMED = 5


class Run:
    """A run ends when it has a verdict or was stopped, and none of its work is left."""

    def __init__(self, mob: MemberOperations, state: RunState, texts: dict[int, str]) -> None:
        self._mob = mob
        self._loop = asyncio.get_running_loop()
        self._deadline: asyncio.Handle
        self._grace: asyncio.Handle | None = None
        self._detached = False
        self._limits = mob.team.definition.limits or FlowLimits()
        self.id = state.start.run_id
        self.state = state
        self.budget = mob.log.state.budgets[self.id]
        self.ended: asyncio.Future[RunSummary] = self._loop.create_future()
        mob.budgets.on_quiet[self.id] = self.check
        mob.budgets.on_stop.append(self.check)
        self._open_span()
        self._set_deadline()
        self._verdict: Verdict | None = "completed"
        if state.start.flow_id is not None:
            self._verdict = None
            plan = FramePlan(mob.team.definition.flows[state.start.flow_id].frame())
            steps = Steps(mob, state, Values(state.start.params, dict(plan.steps())), texts)
            Scheduler(steps, self._limits, self._root_ended).start(plan)
        self.check()

    def _open_span(self) -> None:
        mob, start = self._mob, self.state.start
        if tracer := mob.setup.tracer:
            name = f"{mob.team.name}/{start.flow_id}" if start.flow_id else mob.team.name
            attributes = {
                "gen_ai.operation.name": "invoke_workflow",
                "gen_ai.workflow.name": name,
                "mobpack.run.id": self.id,
                "mobpack.mob.id": mob.id,
            }
            parent = mob.lanes.spans.get(start.parent_budget)
            mob.lanes.spans[self.id] = tracer.span(f"invoke_workflow {name}", attributes, parent)

    def _set_deadline(self) -> None:
        budgets = self._mob.budgets
        seconds = budgets.limits(budgets.chain(self.id)).max_seconds
        deadlines = [(float(seconds), "time_limit", "the limit max_seconds or the pack's budget")]
        if self.state.start.flow_id and self._limits.max_flow_duration_ms is not None:
            flow_seconds = self._limits.max_flow_duration_ms / 1000
            deadlines.append((flow_seconds, "step_error", "limits.max_flow_duration_ms"))
        allowed, cause, source = min(deadlines)
        reason = f"the run took more than {allowed:g} s ({source})"
        self._deadline = self._loop.call_soon(self._watch_clock, allowed, cause, reason)

    def _watch_clock(self, allowed: float, cause: str, reason: str) -> None:
        budget, budgets = self.budget, self._mob.budgets
        used = (budget.active_ms - budget.last_active) / 1000 + self._mob.log.clock()
        if used < allowed or budgets.approvals.pending():
            wait = allowed - used if used < allowed else POLL_SECONDS
            self._deadline = self._loop.call_later(wait, self._watch_clock, allowed, cause, reason)
        else:
            budgets.stop(self.id, cause, reason)

    def _root_ended(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self.check()

    def check(self) -> None:
        # Later, because this may be called from the middle of a step.
        self._loop.call_soon(self._end_if_done)

    def _end_if_done(self) -> None:
        if self._detached:
            return
        stop = self._mob.budgets.stop_of(self.id)
        if (stop or self._verdict) and self._mob.budgets.is_quiet(self.id):
            self._end()
        elif stop and stop.cause != BUDGET_EXHAUSTED and self._grace is None:
            asked = self._limits.cancel_grace_timeout_ms
            grace = (
                CANCEL_GRACE_SECONDS if asked is None else min(asked / 1000, CANCEL_GRACE_SECONDS)
            )
            self._grace = self._loop.call_later(grace, self._end)

    def _end(self) -> None:
        error = self._error()
        self.detach(error.cause if error else None)
        self.ended.set_result(end_run(self._mob.log, self.state, error))
        self._mob.budgets.work_ended(self.state.start.parent_budget)

    def detach(self, error: str | None = "interrupted") -> None:
        """Stop driving. The run stays in the journal."""
        if self._detached:
            return
        self._detached = True
        self._deadline.cancel()
        if self._grace is not None:
            self._grace.cancel()
        del self._mob.budgets.on_quiet[self.id]
        self._mob.budgets.on_stop.remove(self.check)
        if span := self._mob.lanes.spans.pop(self.id, None):
            span.end(error=error)

    def _error(self) -> RunError | None:
        run, stop = self.state, self._mob.budgets.stop_of(self.id)
        if stop is not None and stop.cause == CONCLUDED:
            return None if stop.budget == self.id else RunError(CANCEL_REQUESTED, "concluded")
        if stop is not None:
            return RunError(stop.cause, stop.reason)
        if run.start.flow_id is None:
            turn = run.lead_turn
            if turn is not None and turn.status == "completed":
                return None
            why = (turn.error or turn.status) if turn else "it retired before it answered"
            return RunError("turn_error", f"{run.start.lead}: {why}")
        if self._verdict == "completed":
            return None
        failures = [
            f"step '{step.ended.step_id}' failed: {step.ended.reason}"
            for step in run.steps.values()
            if type(step.ended) is ev.StepFailed
        ] + [
            f"loop '{loop.loop_id}' failed: {loop.reason}"
            for loop in run.loops.values()
            if loop.status == "failed" and loop.reason
        ]
        message = "; ".join(failures[-_FAILURES_NAMED:])
        if run.escalation_error:
            unheard = f"the supervisor could not be told: {run.escalation_error}"
            return RunError("supervisor_escalation", f"{message}; {unheard}")
        return RunError("step_error", message)

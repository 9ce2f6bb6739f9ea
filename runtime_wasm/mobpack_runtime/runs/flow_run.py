"""What all the nodes of one run share."""

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.runs.outputs import step_output
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.supervisor import Supervision
from mobpack_runtime.runs.values import Values
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState
from mobpack_runtime.team.definition.types import FlowLimits


class FlowRun:
    def __init__(self, mob: MobContext, state: RunState, texts: dict[int, str]) -> None:
        """`texts` has the replies that `state` has recorded so far, by number."""
        flow_id = state.start.flow_id or ""
        self.mob = mob
        self.id = state.start.run_id
        self.state = state
        self.texts = texts
        self.record = mob.log.record
        self.flow = mob.team.definition.flows[flow_id]
        self.extras = mob.team.extension.flow(flow_id)
        self.plan = FramePlan(self.flow.frame())
        self.limits = mob.budgets.limits_of(self.id)
        self.flow_limits = mob.team.definition.limits or FlowLimits()
        self.supervision = Supervision(mob, state, self.limits)
        self.values = Values(state.start.params, dict(self.plan.steps()))
        for step in state.steps.values():
            if type(ended := step.ended) is ev.StepCompleted:
                self.values.add(ended.step_id, ended.place, step_output(step, ended, texts))

    def is_stopped(self) -> bool:
        return self.mob.budgets.stop_of(self.id) is not None

    def abort(self, cause: str, reason: str) -> None:
        self.mob.budgets.stop(self.id, cause, reason)

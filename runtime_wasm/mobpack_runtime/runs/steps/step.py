"""What every kind of step shares: its condition, its span, and how its end is recorded."""

from abc import abstractmethod

from mobpack_runtime.errors import InputError
from mobpack_runtime.ports import Span
from mobpack_runtime.runs.flow_run import FlowRun
from mobpack_runtime.runs.steps.kind import Bodies, NodeKind, NodeStatus, Visit
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState, StepEnded, StepState, node_key
from mobpack_runtime.team.definition.types import StepNode

StepVisit = Visit[StepNode]

_STATUS_OF: dict[type[StepEnded], NodeStatus] = {
    ev.StepCompleted: "completed",
    ev.StepFailed: "failed",
    ev.StepSkipped: "skipped",
    ev.StepCanceled: "canceled",
}


class StepKind(NodeKind[StepNode]):
    """A subclass gives `start` and `pick_up`, and calls `end` or `fail` once for each visit."""

    def __init__(self, run: FlowRun, bodies: Bodies) -> None:
        super().__init__(run, bodies)
        self.spans: dict[str, Span] = {}  # by `node_key`

    @abstractmethod
    def start(self, visit: StepVisit, earlier: StepState | None) -> None:
        """`earlier` is what a failed try of the run has left of this step."""

    @abstractmethod
    def pick_up(self, visit: StepVisit, step: StepState) -> None:
        """Follow a step that was under way when its run was last driven."""

    def is_recorded(self, node: StepNode, place: str) -> bool:
        step = self.run.state.steps.get(node_key(node.step_id, place))
        return step is not None and not step.awaits_retry

    def begin(self, visit: StepVisit, skip_because: str) -> bool:
        steps = self.run.state.steps
        key = node_key(visit.node.step_id, visit.place)
        step = steps.get(key)
        if step is None or step.awaits_retry:
            self._start_or_skip(visit, step, skip_because)
        elif step.ended is not None:
            visit.on_end(_STATUS_OF[type(step.ended)])
        else:
            self.pick_up(visit, step)
        return key in steps and steps[key].ended is None

    def _start_or_skip(self, visit: StepVisit, earlier: StepState | None, because: str) -> None:
        run = self.run
        name = visit.node.step_id
        condition = run.flow.steps[name].condition
        try:
            if not because and condition is not None and not run.values.holds(condition):
                because = "its condition is false"
        except InputError as error:
            run.abort("internal", f"the condition of step '{name}': {error}")
            return
        if because:
            self.end(visit, ev.StepSkipped(run.id, name, visit.place, because))
        else:
            self.start(visit, earlier)

    def open_span(self, visit: StepVisit) -> None:
        mob = self.run.mob
        if tracer := mob.setup.tracer:
            name = visit.node.step_id
            parent = mob.spans.get(self.run.id)
            span = tracer.span(f"step {name}", {"mobpack.step.id": name}, parent)
            self.spans[node_key(name, visit.place)] = span

    def fail(self, visit: StepVisit, reason: str) -> None:
        self.end(visit, ev.StepFailed(self.run.id, visit.node.step_id, visit.place, reason))

    def end(self, visit: StepVisit, ended: StepEnded) -> None:
        self.run.record(ended)
        status = _STATUS_OF[type(ended)]
        if self.spans and (span := self.spans.pop(node_key(ended.step_id, ended.place), None)):
            span.end(error=None if status == "completed" else status)
        if type(ended) is ev.StepFailed and not self.run.is_stopped():
            self.run.supervision.step_failed(ended)
        visit.on_end(status)

    @staticmethod
    def status(state: RunState, node: StepNode, place: str) -> NodeStatus | None:
        step = state.steps.get(node_key(node.step_id, place))
        return _STATUS_OF[type(step.ended)] if step and step.ended else None

    @staticmethod
    def reopen(state: RunState, node: StepNode, place: str) -> None:
        """It keeps its message, and the replies that were paid for unless they were its fault."""
        key = node_key(node.step_id, place)
        step = state.steps.pop(key, None)
        if step is not None and step.message:
            replies_were_wrong = type(step.ended) is ev.StepFailed and not step.errors
            replies = {} if replies_were_wrong else step.replies
            state.steps[key] = StepState(replies=replies, message=step.message)

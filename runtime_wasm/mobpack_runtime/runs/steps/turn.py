"""The step that members answer: its message, its targets, and what their replies add up to."""

from functools import partial

from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.messages import Message
from mobpack_runtime.runs.outputs import step_output
from mobpack_runtime.runs.steps.step import StepKind, StepVisit
from mobpack_runtime.runs.steps.to_members import (
    fault_of,
    render_message,
    shape_of,
    topology_admits,
    turn_options,
    wants_json,
)
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import Member, StepState, node_key
from mobpack_runtime.team.definition.types import Step

_ERRORS_NAMED = 5


class TurnSteps(StepKind):
    def start(self, visit: StepVisit, earlier: StepState | None) -> None:
        run = self.run
        name = visit.node.step_id
        step = run.flow.steps[name]
        try:
            message = earlier.message if earlier else render_message(run, run.values, step)
        except InputError as error:
            self.fail(visit, str(error))
            return
        if not topology_admits(run, step):
            return
        targets = run.mob.members.runnable(step.role)
        policy = step.collection_policy
        if policy.type == "quorum" and len(targets) < (policy.n or 0):
            reason = f"step '{name}' needs {policy.n} of '{step.role}' and has {len(targets)}"
            run.abort("insufficient_targets", reason)
            return
        if not targets:
            self.fail(visit, f"no member has the role '{step.role}'")
            return
        self.open_span(visit)
        number = message if isinstance(message, int) else run.mob.log.messages.keep(message)
        options = turn_options(run, name)
        if step.dispatch_mode == "one_to_one":
            del targets[1:]
        for member in targets:
            if earlier is None or member.spawn.agent_identity not in earlier.replies:
                self._dispatch(visit, member, number, options, attempt=0)
        self._collect(visit)

    def pick_up(self, visit: StepVisit, step: StepState) -> None:
        for sent in step.pending.values():
            self.run.mob.members.watch(sent.work_ref, partial(self._target_ended, visit, sent))

    def _dispatch(
        self,
        visit: StepVisit,
        member: Member,
        message: int,
        options: ev.TurnOptions,
        *,
        attempt: int,
    ) -> None:
        run = self.run
        spawn = member.spawn
        step = (run.id, visit.node.step_id, visit.place)
        target = ev.Target(spawn.agent_identity, spawn.generation)
        try:
            narrows_tools = options.allowed_tools is not None or options.blocked_tools is not None
            if narrows_tools and spawn.runtime_mode == "autonomous_host":
                raise MobError("allowed_tools and blocked_tools need a turn_driven member")
            work_ref = run.mob.members.admit(member, message, "step", run.id, options=options)
        except MobError as error:
            run.record(ev.StepTargetFailed(*step, target, reason=str(error), retried=False))
            return
        sent = ev.StepDispatched(*step, target, work_ref=work_ref, message=message, attempt=attempt)
        run.record(sent)
        run.mob.members.watch(work_ref, partial(self._target_ended, visit, sent))
        if self.spans and (span := self.spans.get(node_key(sent.step_id, sent.place))):
            run.mob.spans[work_ref] = span

    def _target_ended(
        self,
        visit: StepVisit,
        sent: ev.StepDispatched,
        ended: ev.WorkFinished,
        reply: Message | None,
    ) -> None:
        run = self.run
        if not run.is_open():
            return  # the run gave up waiting
        name = sent.step_id
        text = reply.text if reply else ""
        if fault := fault_of(ended, text, is_json=wants_json(run, name)):
            self._target_failed(visit, sent, fault.reason, may_retry=fault.may_pass)
        else:
            run.texts[ended.reply] = text
            run.record(ev.StepTargetCompleted(run.id, name, sent.place, sent.target, ended.reply))
        self._collect(visit)

    def _target_failed(
        self, visit: StepVisit, sent: ev.StepDispatched, problem: str, *, may_retry: bool
    ) -> None:
        run = self.run
        name = sent.step_id
        member = run.mob.state.members.get(sent.target.identity)
        retry = may_retry and run.may_repeat(sent.attempt)
        run.record(ev.StepTargetFailed(run.id, name, sent.place, sent.target, problem, retry))
        if retry and member is not None:
            options = turn_options(run, name)
            self._dispatch(visit, member, sent.message, options, attempt=sent.attempt + 1)

    def _collect(self, visit: StepVisit) -> None:
        run = self.run
        name = visit.node.step_id
        state = run.state.steps[node_key(name, visit.place)]
        if state.pending:
            return
        step = run.flow.steps[name]
        if _has_enough(step, state):
            self._complete(visit, step, state)
            return
        stop = run.mob.budgets.stop_of(run.id)
        if stop is not None and stop.cause != BUDGET_EXHAUSTED:
            self.end(visit, ev.StepCanceled(run.id, name, visit.place))
        else:
            distinct_errors = list(dict.fromkeys(state.errors))
            self.fail(visit, "; ".join(distinct_errors[:_ERRORS_NAMED]))

    def _complete(self, visit: StepVisit, step: Step, state: StepState) -> None:
        run = self.run
        name = visit.node.step_id
        done = ev.StepCompleted(run.id, name, visit.place, shape_of(step), wants_json(run, name))
        output = step_output(state, done, run.texts)
        schema_ref = step.expected_schema_ref
        if schema_ref and (problems := schema_errors(run.mob.team.schemas[schema_ref], output)):
            self.fail(visit, f"its output does not fit expected_schema_ref: {'; '.join(problems)}")
        else:
            run.values.add(name, visit.place, output)
            self.end(visit, done)


def _has_enough(step: Step, state: StepState) -> bool:
    if not state.errors:
        return True
    policy = step.collection_policy
    if policy.type == "all":
        return False
    needed = (policy.n or 1) if policy.type == "quorum" else 1
    return len(state.replies) >= needed

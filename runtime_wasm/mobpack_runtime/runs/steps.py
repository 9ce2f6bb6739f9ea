"""One step: its guard, its message, its targets, and what their replies add up to."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import msgspec

from mobpack_runtime.agent.replies import parse_json_reply
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED
from mobpack_runtime.engine.operations import MemberOperations
from mobpack_runtime.engine.wiring import topology_allows
from mobpack_runtime.errors import InputError, MobError, ModelError
from mobpack_runtime.messages import Block, Image, Message, Text
from mobpack_runtime.ports import Span
from mobpack_runtime.runs.supervisor import Supervision
from mobpack_runtime.runs.values import Values
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import Member, RunState, StepEnded, StepState, node_key
from mobpack_runtime.team.definition.types import FlowLimits, Step

NodeStatus = Literal["completed", "failed", "skipped", "canceled"]
OnEnd = Callable[[NodeStatus], None]

STATUS_OF: dict[type[StepEnded], NodeStatus] = {
    ev.StepCompleted: "completed",
    ev.StepFailed: "failed",
    ev.StepSkipped: "skipped",
    ev.StepCanceled: "canceled",
}
_ERRORS_NAMED = 5


def step_output(step: StepState, ended: ev.StepCompleted, texts: Mapping[int, str]) -> Any:
    values = {
        identity: parse_json_reply(texts[reply]) if ended.is_json else texts[reply]
        for identity, reply in step.replies.items()
    }
    if ended.shape == "list":
        return [{"target": identity, "output": value} for identity, value in values.items()]
    return next(iter(values.values())) if ended.shape == "bare" else dict(sorted(values.items()))


class Steps:
    def __init__(
        self, mob: MemberOperations, run: RunState, values: Values, texts: dict[int, str]
    ) -> None:
        """`texts` has the replies that `run` has recorded so far."""
        team, flow_id = mob.team, run.start.flow_id or ""
        self._mob = mob
        self._run_id = run.start.run_id
        self._flow = team.definition.flows[flow_id]
        self._extras = team.extension.flow(flow_id)
        self._texts = texts
        self._spans: dict[str, Span] = {}
        self.run = run
        self.values = values
        self.record = mob.log.record
        self.limits = mob.budgets.limits(mob.budgets.chain(self._run_id))
        asked = (team.definition.limits or FlowLimits()).max_step_retries or 0
        self._retries = min(asked, self.limits.max_step_retries)
        self._supervision = Supervision(mob, run, self.limits)
        for step in run.steps.values():
            if type(step.ended) is ev.StepCompleted:
                values.add(
                    step.ended.step_id, step.ended.place, step_output(step, step.ended, texts)
                )

    def stopped(self) -> bool:
        return self._mob.budgets.stop_of(self._run_id) is not None

    def abort(self, cause: str, reason: str) -> None:
        self._mob.budgets.stop(self._run_id, cause, reason)

    def begin(self, name: str, place: str, on_end: OnEnd, skip_because: str) -> bool:
        """Start the step, or pick it up where the journal has it. True if it is now under way."""
        key = node_key(name, place)
        if (state := self.run.steps.get(key)) is None:
            if skip_because:
                self._end(ev.StepSkipped(self._run_id, name, place, skip_because), on_end)
            else:
                self._start(name, place, on_end)
        elif state.ended is not None:
            on_end(STATUS_OF[type(state.ended)])
        else:
            for sent in state.pending.values():
                self._mob.lanes.watch(sent.work_ref, partial(self._target_ended, sent, on_end))
        return key in self.run.steps and self.run.steps[key].ended is None

    def _start(self, name: str, place: str, on_end: OnEnd) -> None:
        mob, step = self._mob, self._flow.steps[name]
        try:
            wanted = step.condition is None or self.values.holds(step.condition)
        except InputError as error:
            self.abort("internal", f"the condition of step '{name}': {error}")
            return
        if not wanted:
            self._end(ev.StepSkipped(self._run_id, name, place, "its condition is false"), on_end)
            return
        try:
            message = self._message(step)
        except InputError as error:
            self._end(ev.StepFailed(self._run_id, name, place, str(error)), on_end)
            return
        if not self._topology_admits(step):
            return
        targets, policy = mob.roster.runnable(step.role), step.collection_policy
        if policy.type == "quorum" and len(targets) < (policy.n or 0):
            reason = f"step '{name}' needs {policy.n} of '{step.role}' and has {len(targets)}"
            self.abort("insufficient_targets", reason)
        elif not targets:
            reason = f"no member has the role '{step.role}'"
            self._end(ev.StepFailed(self._run_id, name, place, reason), on_end)
        else:
            if tracer := mob.setup.tracer:
                parent, about = mob.lanes.spans.get(self._run_id), {"mobpack.step.id": name}
                self._spans[node_key(name, place)] = tracer.span(f"step {name}", about, parent)
            number, options = mob.log.messages.keep(message), self._options(name, step)
            for member in targets[:1] if step.dispatch_mode == "one_to_one" else targets:
                self._dispatch(name, place, member, number, options, 0, on_end)
            self._collect(name, place, on_end)

    def _message(self, step: Step) -> Message:
        most = self.limits.max_message_chars
        if isinstance(step.message, str):
            return Message.user(self.values.render(step.message, most))
        blocks: list[Block] = []
        for block in step.message:
            try:
                part = msgspec.convert(block, Text | Image)
            except msgspec.ValidationError as error:
                raise InputError(f"a block of the message: {error}") from None
            blocks.append(Text(self.values.render(part.text, most)) if type(part) is Text else part)
        return Message("user", tuple(blocks))

    def _topology_admits(self, step: Step) -> bool:
        definition = self._mob.team.definition
        if definition.topology is None or definition.orchestrator is None:
            return True
        source = definition.orchestrator.profile
        if topology_allows(definition, source, step.role):
            return True
        self.record(ev.TopologyViolation(source, step.role))
        if definition.topology.mode == "strict":
            self.abort("topology_violation", f"the topology forbids '{source}' -> '{step.role}'")
        return definition.topology.mode != "strict"

    def _shape(self, step: Step) -> ev.OutputShape:
        if step.dispatch_mode == "fan_in":
            return "list"
        return "bare" if step.collection_policy.type == "any" else "by_target"

    def _is_json(self, name: str, step: Step) -> bool:
        has_schema = step.expected_schema_ref is not None or name in self._extras.reply_schemas
        return step.output_format == "json" or (step.output_format is None and has_schema)

    def _options(self, name: str, step: Step) -> ev.TurnOptions:
        schema = self._extras.reply_schemas.get(name)
        # A bare aggregate is one reply, so the model can be shown its schema too.
        bare_json = self._shape(step) == "bare" and self._is_json(name, step)
        if schema is None and step.expected_schema_ref and bare_json:
            schema = self._mob.team.schemas[step.expected_schema_ref]
        elif schema is None and self._is_json(name, step):
            schema = {}
        timeout_ms = self.limits.step_seconds * 1000 if step.timeout_ms is None else step.timeout_ms
        return ev.TurnOptions(timeout_ms, schema, step.allowed_tools, step.blocked_tools)

    def _dispatch(
        self,
        name: str,
        place: str,
        member: Member,
        message: int,
        options: ev.TurnOptions,
        attempt: int,
        on_end: OnEnd,
    ) -> None:
        lanes, spawn = self._mob.lanes, member.spawn
        target = ev.Target(spawn.agent_identity, spawn.generation)
        try:
            lanes.check_room(member)
            overlay = options.allowed_tools is not None or options.blocked_tools is not None
            if overlay and spawn.runtime_mode == "autonomous_host":
                raise MobError("allowed_tools and blocked_tools need a turn_driven member")
        except MobError as error:
            self.record(ev.StepTargetFailed(self._run_id, name, place, target, str(error), False))
            return
        work_ref = lanes.submit(member, message, "step", self._run_id, options=options)
        sent = ev.StepDispatched(self._run_id, name, place, target, work_ref, message, attempt)
        self.record(sent)
        lanes.watch(work_ref, partial(self._target_ended, sent, on_end))
        if self._spans and (span := self._spans.get(node_key(name, place))):
            lanes.spans[work_ref] = span

    def _target_ended(
        self, sent: ev.StepDispatched, on_end: OnEnd, ended: ev.WorkFinished, reply: Message | None
    ) -> None:
        if self._run_id not in self._mob.log.state.runs:
            return  # the run gave up waiting
        name, place, step = sent.step_id, sent.place, self._flow.steps[sent.step_id]
        problem, may_retry = ended.error or ended.status, ended.status == "failed"
        if ended.status == "completed":
            text, problem = reply.text if reply else "", ""
            try:
                if self._is_json(name, step):
                    parse_json_reply(text)
            except ModelError as error:
                problem, may_retry = str(error), True
        elif ended.status == "timed_out":
            problem += "; give the step a longer timeout_ms"
        if not problem:
            self._texts[ended.reply] = text
            self.record(ev.StepTargetCompleted(self._run_id, name, place, sent.target, ended.reply))
        else:
            member = self._mob.log.state.members.get(sent.target.identity)
            retry = may_retry and sent.attempt < self._retries and not self.stopped()
            self.record(ev.StepTargetFailed(self._run_id, name, place, sent.target, problem, retry))
            if retry and member is not None:
                options = self._options(name, step)
                self._dispatch(name, place, member, sent.message, options, sent.attempt + 1, on_end)
        self._collect(name, place, on_end)

    def _collect(self, name: str, place: str, on_end: OnEnd) -> None:
        state, step = self.run.steps[node_key(name, place)], self._flow.steps[name]
        if state.pending:
            return
        policy, successes = step.collection_policy, len(state.replies)
        needed = {"all": successes + len(state.errors), "any": 1, "quorum": policy.n or 1}
        if successes >= min(needed[policy.type], successes + len(state.errors)):
            done = ev.StepCompleted(
                self._run_id, name, place, self._shape(step), self._is_json(name, step)
            )
            output, ref = step_output(state, done, self._texts), step.expected_schema_ref
            problems = schema_errors(self._mob.team.schemas[ref], output) if ref else ()
            if not problems:
                self.values.add(name, place, output)
                self._end(done, on_end)
                return
            reason = f"its output does not fit expected_schema_ref: {'; '.join(problems)}"
        else:
            stop = self._mob.budgets.stop_of(self._run_id)
            if stop is not None and stop.cause != BUDGET_EXHAUSTED:
                self._end(ev.StepCanceled(self._run_id, name, place), on_end)
                return
            reason = "; ".join(list(dict.fromkeys(state.errors))[:_ERRORS_NAMED])
        self._end(ev.StepFailed(self._run_id, name, place, reason), on_end)

    def _end(self, ended: StepEnded, on_end: OnEnd) -> None:
        self.record(ended)
        status = STATUS_OF[type(ended)]
        if self._spans and (span := self._spans.pop(node_key(ended.step_id, ended.place), None)):
            span.end(error=None if status == "completed" else status)
        if type(ended) is ev.StepFailed and not self.stopped():
            self._supervision.step_failed(ended)
        on_end(status)

"""Telling the supervisor when too many steps in a row have failed."""

from functools import partial

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState


class Supervision:
    def __init__(self, mob: MobContext, run: RunState, limits: Limits) -> None:
        self._mob = mob
        self._run = run
        self._limits = limits
        for work_ref, step in run.escalations.items():
            mob.members.watch(work_ref, partial(self._heard, step))

    def step_failed(self, failure: ev.StepFailed) -> None:
        mob = self._mob
        supervisor = mob.team.definition.supervisor
        if supervisor is None or not supervisor.escalation_threshold:
            return
        if self._run.failures_in_a_row < supervisor.escalation_threshold:
            return
        run_id = failure.run_id
        step = failure.step_id
        text = f"[Escalation] In run {run_id}, step '{step}' failed: {failure.reason}"
        timeout_ms = supervisor.escalation_turn_timeout_ms or self._limits.step_seconds * 1000
        options = ev.TurnOptions(timeout_ms, is_notice=True)
        try:
            members = mob.members.runnable(supervisor.role)
            if not members:
                raise MobError(f"no member has the role '{supervisor.role}'")
            work_ref = mob.members.admit(
                members[0], Message.user(text), "step", run_id, options=options
            )
        except MobError as error:
            mob.log.record(ev.SupervisorEscalationFailed(run_id, step, str(error)))
            return
        told = members[0].spawn.agent_identity
        mob.log.record(ev.SupervisorEscalation(run_id, step, told, work_ref))
        mob.members.watch(work_ref, partial(self._heard, step))

    def _heard(self, step: str, ended: ev.WorkFinished, _: Message | None) -> None:
        run_id = self._run.start.run_id
        if ended.status != "completed" and self._mob.state.runs.get(run_id) is self._run:
            reason = ended.error or ended.status
            self._mob.log.record(ev.SupervisorEscalationFailed(run_id, step, reason))

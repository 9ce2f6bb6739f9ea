"""Telling the supervisor when too many steps in a row have failed."""

from functools import partial

from mobpack_runtime.engine.operations import MemberOperations
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState


class Supervision:
    def __init__(self, mob: MemberOperations, run: RunState, limits: Limits) -> None:
        self._mob = mob
        self._run = run
        self._limits = limits
        for work_ref, step in run.escalations.items():
            mob.lanes.watch(work_ref, partial(self._heard, step))

    def step_failed(self, failure: ev.StepFailed) -> None:
        mob, supervisor = self._mob, self._mob.team.definition.supervisor
        if not (supervisor and 0 < supervisor.escalation_threshold <= self._run.failures_in_a_row):
            return
        run_id, step = failure.run_id, failure.step_id
        try:
            members = mob.roster.runnable(supervisor.role)
            if not members:
                raise MobError(f"no member has the role '{supervisor.role}'")
            mob.lanes.check_room(members[0])
        except MobError as error:
            mob.log.record(ev.SupervisorEscalationFailed(run_id, step, str(error)))
            return
        text = f"[Escalation] In run {run_id}, step '{step}' failed: {failure.reason}"
        timeout_ms = supervisor.escalation_turn_timeout_ms or self._limits.step_seconds * 1000
        number, options = mob.log.messages.keep(Message.user(text)), ev.TurnOptions(timeout_ms)
        work_ref = mob.lanes.submit(members[0], number, "step", run_id, options=options)
        mob.log.record(
            ev.SupervisorEscalation(run_id, step, members[0].spawn.agent_identity, work_ref)
        )
        mob.lanes.watch(work_ref, partial(self._heard, step))

    def _heard(self, step: str, ended: ev.WorkFinished, _: Message | None) -> None:
        run_id, log = self._run.start.run_id, self._mob.log
        if ended.status != "completed" and run_id in log.state.runs:
            log.record(ev.SupervisorEscalationFailed(run_id, step, ended.error or ended.status))

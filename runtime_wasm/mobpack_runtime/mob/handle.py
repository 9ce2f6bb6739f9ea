"""The whole mob, as callers hold it: members, lifecycle and runs."""

import asyncio
from collections.abc import Mapping
from itertools import cycle
from typing import Any, Self

from msgspec import structs

from mobpack_runtime.engine.budgets import CANCEL_REQUESTED, lowered
from mobpack_runtime.engine.lifecycle import MobLifecycle
from mobpack_runtime.engine.members import MemberSpec
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits.runs import POLL_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.runs import reports
from mobpack_runtime.runs.driver import Run
from mobpack_runtime.runs.planning import RunPlan, member_specs, opening_message, plan_run
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog, new_id
from mobpack_runtime.state.mob_state import Member, RunState
from mobpack_runtime.store.journal import encode, storable
from mobpack_runtime.team import Team


class Mob(MobLifecycle):
    """A team's members and their work. Changes are committed before a method returns.

    Methods raise MobError or InputError, whose `code` says why, and StoreError.
    """

    def __init__(self, team: Team, log: MobLog, setup: MobSetup, parent: Self | None) -> None:
        super().__init__(team, log, setup, parent)
        self._runs: dict[str, Run] = {}
        self._poll: asyncio.TimerHandle | None = None

    async def run(
        self,
        prompt: str | None = None,
        *,
        flow: str | None = None,
        params: Mapping[str, Any] | None = None,
        model: str | None = None,
    ) -> RunReport:
        """Run a flow, or a conversation if there is none. A failure is reported, not raised."""
        return await self.wait_run(
            await self.start_run(prompt, flow=flow, params=params, model=model)
        )

    async def start_run(
        self,
        prompt: str | None = None,
        *,
        flow: str | None = None,
        params: Mapping[str, Any] | None = None,
        model: str | None = None,
    ) -> str:
        plan = plan_run(self.team, flow, prompt, params, self.budgets.default_limits)
        return await self.committed(await self.begin_run(plan, model))

    async def begin_run(self, plan: RunPlan, model: str | None, parent_budget: str = "") -> str:
        """Like `start_run`, but the caller commits."""
        self.require_running("start a run")
        model = model or self.log.state.model or self.setup.options.model
        model = storable(model, str, "model") if model else None
        missing = [spec for role in plan.roles for spec in self._missing_members(plan, role)]
        if not parent_budget:
            here = {spec.profile for spec in missing if not plan.hosts}
            here.update(r for r in plan.roles for m in self.roster.runnable(r) if not m.spawn.host)
            self.setup.check_models(self.team, here, model)
        for spec, host in zip(missing, cycle(plan.hosts or [None]), strict=False):
            placed = structs.replace(spec, placement=host)
            await self.roster.spawn(placed, kickoff=False, exist_ok=True)
        self.require_running("start a run")
        lead = None
        if plan.lead_role is not None:
            leads = self._own_members(plan.lead_role)
            if not leads:
                raise MobError(
                    f"no '{plan.lead_role}' can take the prompt", code="member_not_found"
                )
            lead = leads[0]
            self.lanes.check_room(lead)
        run_id = new_id()
        self.log.record(
            ev.FlowStarted(
                run_id,
                plan.flow_id,
                plan.params,
                lead.spawn.agent_identity if lead else None,
                self.team.extension.flow(plan.flow_id or "").result,
                model,
                self.budgets.default_limits,
                parent_budget,
            )
        )
        state = self.log.state.runs[run_id]
        self.log.journal.put(
            reports.RUN_PREFIX + run_id, encode(reports.summarise(self.log, state))
        )
        if lead is not None:
            number = self.log.messages.keep(Message.user(opening_message(plan.params)))
            self.lanes.submit(lead, number, "host", run_id)
        self._drive(state, {})
        return run_id

    def _own_members(self, role: str) -> list[Member]:
        """Without those that an agent spawned."""
        return [member for member in self.roster.runnable(role) if not member.spawn.lineage]

    def _missing_members(self, plan: RunPlan, role: str) -> list[MemberSpec]:
        """Members of the role that the mob has already count towards the role's `count`."""
        specs = member_specs(self.team, plan, role)
        absent = [spec for spec in specs if spec.identity not in self.log.state.members]
        return absent[: max(len(specs) - len(self._own_members(role)), 0)]

    async def wait_run(self, run_id: str, timeout: float | None = None) -> RunReport:
        """With no timeout, the run's own limits end the wait."""
        self.require_open()
        if run := self._runs.get(run_id):
            summary = await self.until(asyncio.shield(run.ended), timeout, f"run {run_id}")
            return await reports.make_report(summary, run.state, run.budget, self.log.messages)
        return await self.get_run(run_id)

    async def wait_parked(self) -> None:
        """Wait until nothing can go on without a person's decision."""
        while not (self.approvals() and self._only_waiting()):
            await asyncio.sleep(POLL_SECONDS / 4)

    def _only_waiting(self) -> bool:
        return self.lanes.only_waiting() and all(c._only_waiting() for c in self.children.values())

    async def get_run(self, run_id: str) -> RunReport:
        await self.log.journal.sync()
        return await reports.report_of(self.log, run_id)

    async def cancel_run(self, run_id: str) -> RunReport:
        """Stop the run's turns, even mid-stream. Its members stay."""
        self.require_open()
        if run_id in self._runs:
            self.budgets.stop(run_id, CANCEL_REQUESTED, "the run was cancelled")
        return await self.wait_run(run_id)

    async def activate(self) -> None:
        unattached = [
            run for run in self.log.state.runs.values() if run.start.run_id not in self._runs
        ]
        texts = [await reports.reply_texts(run, self.log.messages) for run in unattached]
        roles = {m.spawn.role for m in self.log.state.members.values() if m.spawn.host is None}
        for run in unattached:
            if not (self.budgets.stop_of(run.start.run_id) or run.start.parent_budget):
                self.setup.check_models(self.team, roles, run.start.model)
        for run, known in zip(unattached, texts, strict=True):
            # What the operator sets now beats what the run was started with.
            stored = self.log.state.budgets[run.start.run_id].limits or run.start.limits
            limits = structs.replace(stored, **self.setup.options.changed_limits())
            self.log.record(
                ev.FlowResumed(run.start.run_id, lowered(limits, self.team.defaults.budget))
            )
            self._drive(run, known)
        await super().activate()

    def _drive(self, state: RunState, texts: dict[int, str]) -> None:
        run = self._runs[state.start.run_id] = Run(self, state, texts)
        run.ended.add_done_callback(lambda _: self._runs.pop(run.id))
        if self._poll is None:
            self._plan_poll()

    def _plan_poll(self) -> None:
        self._poll = asyncio.get_running_loop().call_later(
            POLL_SECONDS, lambda: self.lanes.in_background(self._obey_cancel_requests())
        )

    async def _obey_cancel_requests(self) -> None:
        """Another process cannot write to this mob, so it leaves its request in the store."""
        self._poll = None
        if self._runs and not self.closed.done():
            self._plan_poll()
            for key, _ in await self.log.journal.store.scan(reports.CANCEL_PREFIX):
                if (run_id := key.removeprefix(reports.CANCEL_PREFIX)) in self._runs:
                    self.log.journal.put(key, None)
                    self.budgets.stop(run_id, CANCEL_REQUESTED, "the run was cancelled")

    async def _runs_ended(self) -> None:
        await asyncio.gather(*(asyncio.shield(run.ended) for run in self._runs.values()))

    async def _shut(self, reason: MobpackError) -> None:
        for run in self._runs.values():
            run.detach()
        if self._poll is not None:
            self._poll.cancel()
        await super()._shut(reason)

    async def erase(self) -> None:
        await super().erase()
        await reports.erase_mob(self.log.journal, self.id)

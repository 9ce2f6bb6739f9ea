"""The runs of one open mob. Every run starts, resumes and is retried here."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from msgspec import Raw, structs

from mobpack_runtime.agent import notes
from mobpack_runtime.engine.budgets import CANCEL_REQUESTED, lowered
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.files import IN, FileTable
from mobpack_runtime.limits.runs import Limits, LimitValue
from mobpack_runtime.messages import Block, Message, Text
from mobpack_runtime.runs import reports, retrying
from mobpack_runtime.runs.driver import RunDriver
from mobpack_runtime.runs.outputs import reply_texts
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.planning import (
    GivenFiles,
    RunPlan,
    member_specs,
    opening_message,
    plan_run,
)
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.state.mob_state import Member, RunState, name_and_place
from mobpack_runtime.state.summaries import CANCEL_PREFIX, RunSummary, save_summary, summarise
from mobpack_runtime.store.journal import encode, storable

CANCEL_REASON = "the run was cancelled"


class MobRuns(Feature):
    """Methods raise MobpackError. The caller commits what `begin` and `retry` record."""

    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob
        self._log = mob.log
        self._drivers: dict[str, RunDriver] = {}
        self._retrying = asyncio.Lock()

    @classmethod
    def of(cls, mob: MobContext) -> "MobRuns":
        return mob.features.get(cls)

    # Starting

    async def begin(
        self,
        plan: RunPlan,
        model: str | None = None,
        parent_budget: str = "",
        *,
        run_id: str | None = None,
    ) -> str:
        """Spawn the members that the plan lacks, and start the run. Return its id."""
        mob = self._mob
        model = model or mob.state.model or mob.setup.options.model
        model = storable(model, str, "model") if model else None
        if parent_budget and mob.team.extension.file_inputs:
            from mobpack_runtime.runs.file_inputs import inherit

            plan = await inherit(mob, plan, parent_budget)
        file_values = await self._file_values(plan.flow_id, plan.params, plan.files)
        await self._staff(plan, model, check_models=not parent_budget)
        lead = None if plan.lead_role is None else self._lead(plan.lead_role)
        result_step = mob.team.extension.flow(plan.flow_id or "").result
        flow = mob.team.definition.flows.get(plan.flow_id or "")
        start = ev.FlowStarted(
            run_id=run_id or new_id(),
            flow_id=plan.flow_id,
            params=plan.params,
            lead=lead.spawn.agent_identity if lead else None,
            result_step=result_step,
            model=model,
            limits=mob.limits,
            parent_budget=parent_budget,
            result_rivals=flow.rivals_of(result_step) if flow and result_step else (),
        )
        self._log.record(start)
        if plan.files:
            self._log.record(ev.FilesChanged(start.run_id, dict(plan.files)))
        if mob.setup.meter is not None and not parent_budget:
            file_bytes = sum(file.size for file in plan.files.values())
            mob.setup.meter.count_run(start.run_id, len(encode(plan.params)) + file_bytes)
        if lead is not None:
            opening = Message("user", (Text(opening_message(plan.params)), *plan.introduction))
            mob.members.admit(lead, opening, "host", start.run_id)
        self._announce_and_drive(start.run_id, {}, file_values)
        return start.run_id

    async def _file_values(
        self, flow_id: str | None, params: dict[str, Any], table: FileTable
    ) -> dict[str, Any]:
        if flow_id is None or not self._mob.team.extension.file_inputs:
            return {}
        from mobpack_runtime.runs.file_inputs import template_values

        return await template_values(self._mob, flow_id, params, table)

    async def _staff(self, plan: RunPlan, model: str | None, *, check_models: bool) -> None:
        mob = self._mob
        mob.require_running("start a run")
        missing = [spec for role in plan.roles for spec in self._missing_members(plan, role)]
        if check_models:  # a placed member's host has its key
            roles_here = set() if plan.hosts else {spec.profile for spec in missing}
            for role in plan.roles:
                if any(member.spawn.host is None for member in mob.members.runnable(role)):
                    roles_here.add(role)
            mob.setup.check_models(mob.team, roles_here, model)
        for spec, host in zip(missing, cycle(plan.hosts or [None]), strict=False):
            placed = structs.replace(spec, placement=host) if host else spec
            await mob.members.spawn(placed, kickoff=False, exist_ok=True)
        mob.require_running("start a run")

    def _own_members(self, role: str) -> list[Member]:
        """Without those that an agent spawned."""
        return [member for member in self._mob.members.runnable(role) if not member.spawn.lineage]

    def _missing_members(self, plan: RunPlan, role: str) -> list[MemberSpec]:
        """Members of the role that the mob has already count towards the role's `count`."""
        specs = member_specs(self._mob.team, plan, role)
        absent = [spec for spec in specs if spec.identity not in self._mob.state.members]
        lacking = max(len(specs) - len(self._own_members(role)), 0)
        return absent[:lacking]

    def _lead(self, role: str) -> Member:
        leads = self._own_members(role)
        if not leads:
            raise MobError(f"no '{role}' can take the prompt", code="member_not_found")
        self._mob.members.check_room(leads[0])  # before the run is recorded
        return leads[0]

    # Going on

    async def start(self) -> None:
        """Drive the runs that the journal has as unfinished."""
        mob = self._mob
        runs = [run for run_id, run in mob.state.runs.items() if run_id not in self._drivers]
        texts = [await reply_texts(run, self._log.messages) for run in runs]
        files = [await self._file_values(r.start.flow_id, r.start.params, r.files) for r in runs]
        members = mob.state.members.values()
        roles_here = {member.spawn.role for member in members if member.spawn.host is None}
        roles_here &= mob.team.definition.profiles.keys()
        for run in runs:
            if not (mob.budgets.stop_of(run.start.run_id) or run.start.parent_budget):
                mob.setup.check_models(mob.team, roles_here, run.start.model)
        for run, known_texts, file_values in zip(runs, texts, files, strict=True):
            run_id = run.start.run_id
            limits = self._limits_now(run, mob.state.budgets[run_id].limits, {})
            self._log.record(ev.FlowResumed(run_id, limits))
            self._drive(run, known_texts, file_values)

    def _limits_now(
        self, run: RunState, stored: Limits | None, given: Mapping[str, LimitValue]
    ) -> Limits:
        """What the operator sets now beats what the run had.

        A pack's own budget may be what failed a run, so it does not bind a retry's operator.
        """
        changed = self._mob.setup.options.changed_limits() | dict(given)
        limits = structs.replace(stored or run.start.limits, **changed)
        return limits if run.retries else lowered(limits, self._mob.team.defaults.budget)

    async def retry(self, run_id: str, limits: Mapping[str, LimitValue]) -> None:
        """Open a failed run again. What it finished stays, and the rest is done anew."""
        mob = self._mob
        storable(limits, Limits, "limits")
        async with self._retrying:
            await self._log.journal.sync()
            if run_id in mob.state.runs:
                return
            summary = await reports.summary_in(self._log, run_id)
            check_retryable(summary)
            run, budget = await reports.stored_detail(self._log, run_id)
            start = run.start
            extras = mob.team.extension.flow(start.flow_id or "")
            retrying.reopen(run, budget, self._frames_for_retry(summary, run), extras)
            budget.limits = self._limits_now(run, budget.limits, limits)
            texts = await reply_texts(run, self._log.messages)
            file_values = await self._file_values(start.flow_id, start.params, run.files)
            given = GivenFiles(paths=run.files)
            plan = plan_run(mob.team, start.flow_id, None, start.params, budget.limits, given)
            introduction = await self._introduce_again(plan, run.files)
            await self._staff(plan, start.model, check_models=True)
            lead = None if start.lead is None else mob.members.get(start.lead)
            if lead is not None:
                mob.members.check_room(lead)
            self._log.record(ev.FlowRetried(run_id, Raw(encode((run, budget)))))
            self._log.journal.put(reports.detail_key(self._log, run_id), None)
            if lead is not None:
                opening = _second_opening(start, introduction, summary)
                mob.members.admit(lead, opening, "host", run_id)
            self._announce_and_drive(run_id, texts, file_values)

    async def _introduce_again(self, plan: RunPlan, table: FileTable) -> tuple[Block, ...]:
        inputs = {path: file for path, file in table.items() if path.startswith(IN)}
        if plan.lead_role is None or not inputs:
            return ()
        from mobpack_runtime.runs.file_inputs import held_in, introduce_to

        mob = self._mob
        return await introduce_to(mob.team, plan.lead_role, held_in(mob, inputs), mob.limits)

    def _frames_for_retry(self, summary: RunSummary, run: RunState) -> FramePlan | None:
        """None for a conversation. Raises MobError if the run's steps may mean something else."""
        flow_id = run.start.flow_id
        flow = self._mob.team.definition.flows.get(flow_id or "")
        recorded = {name_and_place(key)[0] for key in run.steps}
        fits = flow_id is None or (flow is not None and recorded <= flow.steps.keys())
        if run.start.parent_budget:
            problem = "was started by an agent, on its own run's budget"
        elif summary.digest != self._mob.state.digest or not fits:
            problem = f"began on another version of the team than mob {summary.mob_id} has"
        else:
            return None if flow is None else FramePlan(flow.frame())
        raise MobError(f"run {summary.run_id} {problem}; start a new run", code="not_retryable")

    def _announce_and_drive(
        self, run_id: str, texts: dict[int, str], files: dict[str, Any]
    ) -> None:
        run = self._mob.state.runs[run_id]
        save_summary(self._log.journal, summarise(self._log, run))
        self._drive(run, texts, files)

    def _drive(self, state: RunState, texts: dict[int, str], files: dict[str, Any]) -> None:
        driver = self._drivers[state.start.run_id] = RunDriver(self._mob, state, texts, files)
        driver.ended.add_done_callback(lambda _: self._forget(driver.id))
        self._mob.setup.cancel_requests.watch(driver.id, self._obey_cancel_request)

    def _forget(self, run_id: str) -> None:
        del self._drivers[run_id]
        self._mob.setup.cancel_requests.unwatch(run_id)

    def detach(self) -> None:
        for driver in self._drivers.values():
            driver.detach()
            self._mob.setup.cancel_requests.unwatch(driver.id)

    # Ending

    async def wait(self, run_id: str, timeout: float | None = None) -> RunReport:
        """With no timeout, the run's own limits end the wait."""
        self._mob.require_open()
        driver = self._drivers.get(run_id)
        if driver is None:
            return await self.report(run_id)
        summary = await self._mob.until(asyncio.shield(driver.ended), timeout, f"run {run_id}")
        return await reports.make_report(
            summary, driver.state, driver.budget, self._log.messages, driver.texts
        )

    async def report(self, run_id: str) -> RunReport:
        await self._log.journal.catch_up()
        return await reports.report_of(self._log, run_id)

    async def cancel(self, run_id: str) -> RunReport:
        """Stop the run's turns, even mid-stream. Its members stay."""
        self._mob.require_open()
        if run_id in self._mob.state.runs:
            self._mob.budgets.stop(run_id, CANCEL_REQUESTED, CANCEL_REASON)
        return await self.wait(run_id)

    def _obey_cancel_request(self, run_id: str) -> None:
        self._log.journal.put(CANCEL_PREFIX + run_id, None)
        self._mob.budgets.stop(run_id, CANCEL_REQUESTED, CANCEL_REASON)


def check_retryable(summary: RunSummary) -> None:
    """Raises MobError."""
    if summary.status != "failed":
        raise MobError(
            f"run {summary.run_id} is {summary.status}, and only a failed run can be retried; "
            "start a new run",
            code="not_retryable",
        )


def _second_opening(
    start: ev.FlowStarted, introduction: Sequence[Block], failed: RunSummary
) -> Message:
    first = Message("user", (Text(opening_message(start.params)), *introduction))
    return notes.asked_again(first, failed.error.message if failed.error else failed.status)

"""The tools with which an agent runs its own mob's flows, on its own budget."""

from collections.abc import Sequence
from typing import Any

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.budgets import CANCEL_REQUESTED
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.runs.mob_runs import MobRuns
from mobpack_runtime.runs.planning import GivenFiles, plan_run
from mobpack_runtime.state.events import TurnOptions
from mobpack_runtime.tools.delegation import depth_below


class RunFlow(Arguments, frozen=True):
    flow_id: str
    params: dict[str, Any] = {}


class OfRun(Arguments, frozen=True):
    run_id: str


class FlowTools(Feature):
    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob
        self._flows = mob.team.definition.flows

    async def tools(self, role: str) -> Sequence[Tool]:
        if not (self._mob.team.definition.profiles[role].tools.mob and self._flows):
            return ()
        return [
            typed_tool(self.mob_list_flows, Arguments, read_only=True),
            typed_tool(self.mob_run_flow, RunFlow),
            typed_tool(self.mob_flow_status, OfRun, read_only=True),
            typed_tool(self.mob_cancel_flow, OfRun),
        ]

    async def mob_list_flows(self, _: Arguments, call: CallContext) -> object:
        """List the flows that you can run."""
        return {"flows": {name: flow.description for name, flow in self._flows.items()}}

    async def mob_run_flow(self, args: RunFlow, call: CallContext) -> object:
        """Start a flow and get its run id. Steps for your own role wait until your turn ends."""
        caller = self._mob.members.get(call.identity)
        # A flow's members have their whole profiles, which must not undo a limit on the caller.
        options = (caller.lead and caller.lead.options) or TurnOptions()
        narrowed = options.allowed_tools is not None or options.blocked_tools
        if caller.spawn.lineage or caller.spawn.access or narrowed:
            raise ToolError("with limited tools you cannot start a flow", code="access_denied")
        budget = self._mob.members.budget_of(call.identity)
        team = self._mob.team
        files = GivenFiles(
            paths=self._mob.files.table(budget) if team.extension.file_inputs else ()
        )
        plan = plan_run(team, args.flow_id, None, args.params, self._mob.limits, files)
        self._mob.budgets.charge_helper(budget, depth_below(caller))
        return {"run_id": await MobRuns.of(self._mob).begin(plan, parent_budget=budget)}

    async def mob_flow_status(self, args: OfRun, call: CallContext) -> object:
        """Get a run's status, and its result once it has one."""
        report = await MobRuns.of(self._mob).report(args.run_id)
        return {"status": report.status, "result": report.result, "error": report.error}

    async def mob_cancel_flow(self, args: OfRun, call: CallContext) -> object:
        """Cancel a run that an agent started."""
        run = self._mob.state.runs.get(args.run_id)
        if run is not None and not run.start.parent_budget:
            raise ToolError("only the operator can cancel that run", code="access_denied")
        if run is not None:
            self._mob.budgets.stop(
                args.run_id, CANCEL_REQUESTED, f"{call.identity} cancelled the run"
            )
        return {"canceled": run is not None}

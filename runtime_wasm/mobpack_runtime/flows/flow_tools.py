"""The tools with which an agent runs its own mob's flows, on its own budget."""

from collections.abc import Sequence
from typing import Any

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.flows.mob import Mob
from mobpack_runtime.flows.starting import plan_run
from mobpack_runtime.mob.budgets import CANCEL_REQUESTED
from mobpack_runtime.mob.mob_tools import caller_budget, depth_below


class RunFlow(Arguments, frozen=True):
    flow_id: str
    params: dict[str, Any] = {}


class OfRun(Arguments, frozen=True):
    run_id: str


async def flow_tools(mob: Mob, role: str) -> Sequence[Tool]:
    definition = mob.team.definition
    if not (definition.profiles[role].tools.mob and definition.flows):
        return ()

    async def mob_list_flows(_: Arguments, call: CallContext) -> object:
        """List the flows that you can run."""
        return {"flows": {name: flow.description for name, flow in definition.flows.items()}}

    async def mob_run_flow(args: RunFlow, call: CallContext) -> object:
        """Start a flow and get its run id. Steps for your own role wait until your turn ends."""
        caller = mob.roster.get(call.identity)
        # A flow's members have their whole profile, which may be more than a helper's ceiling.
        if caller.spawn.lineage is not None:
            raise ToolError("a helper cannot start a flow", code="access_denied")
        budget = caller_budget(caller)
        plan = plan_run(mob.team, args.flow_id, None, args.params, mob.budgets.default_limits)
        mob.budgets.check_helper(budget, depth_below(caller))
        mob.budgets.charge_helper(budget)
        return {"run_id": await mob.begin_run(plan, None, budget)}

    async def mob_flow_status(args: OfRun, call: CallContext) -> object:
        """Get a run's status, and its result once it has one."""
        report = await mob.get_run(args.run_id)
        return {"status": report.status, "result": report.result, "error": report.error}

    async def mob_cancel_flow(args: OfRun, call: CallContext) -> object:
        """Cancel a run that an agent started."""
        run = mob.log.state.runs.get(args.run_id)
        if run is not None and not run.start.parent_budget:
            raise ToolError("only the operator can cancel that run", code="access_denied")
        if run is not None:
            mob.budgets.stop(args.run_id, CANCEL_REQUESTED, f"{call.identity} cancelled the run")
        return {"canceled": run is not None}

    return [
        typed_tool(mob_list_flows, Arguments, read_only=True),
        typed_tool(mob_run_flow, RunFlow),
        typed_tool(mob_flow_status, OfRun, read_only=True),
        typed_tool(mob_cancel_flow, OfRun),
    ]

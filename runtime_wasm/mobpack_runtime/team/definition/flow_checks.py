"""Diagnostics for a flow's steps and the graph that they form."""

from collections.abc import Mapping
from typing import Any

from mobpack_runtime.limits.definitions import MAX_FLOW_NODES, MAX_FLOW_STEPS, MAX_LOOP_DEPTH
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import Extension, FlowExtras
from mobpack_runtime.team.definition.layout import DEFINITION, EXTENSION
from mobpack_runtime.team.definition.reference_checks import check_references
from mobpack_runtime.team.definition.step_checks import check_kind
from mobpack_runtime.team.definition.team_checks import check_known
from mobpack_runtime.team.definition.types import Definition, Flow, LoopNode, Node, Step
from mobpack_runtime.team.definition.walking import PlacedFrame, frames_of

TOO_MANY_LOOPS = f"loops are nested more than {MAX_LOOP_DEPTH} deep; flatten them"
_CYCLE_NAMES_SHOWN = 8


def check_flows(
    definition: Definition,
    extension: Extension,
    input_schema: dict[str, Any] | None,
    report: Report,
) -> None:
    for name in extension.flows:
        where = (EXTENSION, "flows", name)
        check_known("flow", name, definition.flows, code="unknown_flow", at=where, report=report)
    for name, flow in definition.flows.items():
        at = (DEFINITION, "flows", name)
        frames = frames_of(flow, at)
        nodes = sum(len(placed.frame.nodes) for placed in frames)
        if len(flow.steps) > MAX_FLOW_STEPS or nodes > MAX_FLOW_NODES:
            limits = f"{MAX_FLOW_STEPS:,} steps, or {MAX_FLOW_NODES:,} steps and loops"
            report.error("flow_depth_exceeded", at, f"has more than {limits}; split it")
            continue
        if not flow.steps:
            report.doubt("empty_flow", at, "has no steps; add one or remove the flow")
        extras = extension.flow(name)
        for step_id, step in flow.steps.items():
            where_step = (*at, "steps", step_id)
            _check_step(step, step_id in extras.reply_schemas, where_step, report)
            check_kind(step, extras.step(step_id), definition, extension, where_step, report)
        _check_extras(flow, extras, (EXTENSION, "flows", name), report)
        _check_branches(flow.steps, (*at, "steps"), report)
        orders = [_running_order(placed.frame.nodes, placed.at, report) for placed in frames]
        if flow.root:
            _check_frames(flow, frames, at, report)
            if None not in orders:  # else the steps would mostly repeat what the nodes showed
                _running_order(flow.steps, (*at, "steps"), report)
        check_references(
            flow,
            extras,
            frames,
            orders,
            extension=extension,
            input_schema=input_schema,
            at=at,
            report=report,
        )


def _check_step(step: Step, has_reply_schema: bool, at: Location, report: Report) -> None:
    if step.collection_policy.type == "quorum" and not step.collection_policy.n:
        report.error("quorum_invalid", (*at, "collection_policy", "n"), "must be from 1 to 255")
    if step.output_format == "json" and not (step.expected_schema_ref or has_reply_schema):
        report.warning(
            "json_output_without_schema",
            (*at, "output_format"),
            "nothing says what JSON to expect; give the step a schema",
        )
    if step.output_format == "text" and has_reply_schema:
        report.error(
            "invalid_value", (*at, "output_format"), "a step with a schema yields json; remove this"
        )


def _check_extras(flow: Flow, extras: FlowExtras, at: Location, report: Report) -> None:
    code = "flow_unknown_step"
    if extras.result is not None:
        check_known("step", extras.result, flow.steps, code=code, at=(*at, "result"), report=report)
    for key, names in (("reply_schemas", extras.reply_schemas), ("steps", extras.steps)):
        for name in names:
            check_known("step", name, flow.steps, code=code, at=(*at, key, name), report=report)


def _check_branches(steps: Mapping[str, Step], at: Location, report: Report) -> None:
    groups: dict[str, list[str]] = {}
    for name, step in steps.items():
        if step.branch is not None:
            groups.setdefault(step.branch, []).append(name)
        if step.depends_on_mode == "any" and all(
            steps[other].branch is None for other in step.depends_on if other in steps
        ):
            report.warning(
                "branch_join_without_branch",
                (*at, name, "depends_on_mode"),
                "no dependency is in a branch, so the step starts while the others still run; "
                "use 'all' to wait for them",
            )
    for branch, names in groups.items():
        if len(names) < 2:
            report.error(
                "branch_group_empty",
                (*at, names[0], "branch"),
                f"no other step is in the branch {quote(branch)}; add one or remove this key",
            )
        shared = set(steps[names[0]].depends_on)
        for name in names:
            if steps[name].condition is None:
                report.error(
                    "branch_step_missing_condition",
                    (*at, name, "condition"),
                    "is missing; each step of a branch needs one",
                )
            if set(steps[name].depends_on) != shared:
                report.error(
                    "branch_step_conflicting_deps",
                    (*at, name, "depends_on"),
                    f"must equal that of {quote(names[0])}, which is in the same branch",
                )


def _running_order(
    nodes: Mapping[str, Node | Step], at: Location, report: Report
) -> list[str] | None:
    """The nodes, each after all that it depends on. None if they form a cycle."""
    waiting = dict.fromkeys(nodes, 0)
    dependents: dict[str, list[str]] = {name: [] for name in nodes}
    for name, node in nodes.items():
        for number, other in enumerate(node.depends_on):
            if other in nodes:
                waiting[name] += 1
                dependents[other].append(name)
            else:
                kind = "step" if at[-1] == "steps" else "step or loop at this level called"
                where = (*at, name, "depends_on", number)
                check_known(kind, other, nodes, code="flow_unknown_step", at=where, report=report)
    order = [name for name, count in waiting.items() if not count]
    for name in order:
        for dependent in dependents[name]:
            waiting[dependent] -= 1
            if not waiting[dependent]:
                order.append(dependent)
    if len(order) == len(nodes):
        return order
    # Each node left over waits for another, so following them must come round.
    trail: dict[str, int] = {}
    name = next(name for name, count in waiting.items() if count)
    while name not in trail:
        trail[name] = len(trail)
        name = next(other for other in nodes[name].depends_on if waiting.get(other))
    cycle = [quote(member) for member in list(trail)[trail[name] :]]
    if len(cycle) > _CYCLE_NAMES_SHOWN:
        cycle[_CYCLE_NAMES_SHOWN:] = ["..."]
    report.error(
        "flow_cycle_detected",
        (*at, name, "depends_on"),
        f"{' waits for '.join([*cycle, cycle[0]])}; remove a dependency, or repeat with a loop",
    )
    return None


def _check_frames(flow: Flow, frames: list[PlacedFrame], at: Location, report: Report) -> None:
    seen: set[tuple[str, str]] = set()
    for placed in frames:
        if len(placed.loops) == MAX_LOOP_DEPTH + 1:
            report.error("flow_depth_exceeded", at, TOO_MANY_LOOPS)
        for name, node in placed.frame.nodes.items():
            if isinstance(node, LoopNode):
                key = "loop_id"
                value = node.loop_id
                if not node.max_iterations:
                    where = (*placed.at, name, "max_iterations")
                    report.error("quorum_invalid", where, "must be 1 or more")
            else:
                key = "step_id"
                value = node.step_id
                where = (*placed.at, name, key)
                check_known(
                    "step", value, flow.steps, code="flow_unknown_step", at=where, report=report
                )
            if (key, value) in seen:
                report.error(
                    "flow_cycle_detected",
                    (*placed.at, name, key),
                    f"another node has {quote(value)} too; each may appear once in a flow",
                )
            seen.add((key, value))
    for name in flow.steps:
        if ("step_id", name) not in seen:
            report.error(
                "flow_unknown_step",
                (*at, "steps", name),
                "no node of the flow's root runs this step; add a node or remove the step",
            )

"""Compiles a flow's `loops` to frames.

A frame's nodes depend only on one another. So a dependency that crosses a loop's edge moves to
the loop: the loop waits for what its steps need, and what needs its steps waits for the loop.
"""

from collections.abc import Mapping

from mobpack.packs.source.conditions import compile_condition
from mobpack.packs.source.syntax import FlowTable, LoopTable, StepTable
from mobpack_runtime.limits.definitions import MAX_LOOP_DEPTH
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.flow_checks import TOO_MANY_LOOPS
from mobpack_runtime.team.definition.layout import DEFINITION
from mobpack_runtime.team.definition.team_checks import check_known
from mobpack_runtime.team.definition.types import Frame, LoopNode, Node, StepNode

_Items = Mapping[str, StepTable | LoopTable]
_Chains = dict[str, tuple[str, ...]]  # for each item: the loops around it, then itself


def compile_loops(flow: FlowTable, at: Location, report: Report) -> Frame | None:
    """The root frame, or None if the loops cannot be nested as written."""
    items: _Items = {**flow.steps, **flow.loops}
    chains = _nest(flow, items, at, report)
    if chains is None:
        return None
    waits = _lift_dependencies(items, chains, at, report)
    _check_branches(flow, chains, at, report)

    bodies: dict[str | None, dict[str, Node]] = {name: {} for name in (None, *flow.loops)}
    for name in dict.fromkeys(name for chain in chains.values() for name in chain):
        item = items[name]
        outer = chains[name][:-1]
        written_at = _location(name, item, at)
        nested = (key for loop in outer for key in (loop, "body", "nodes"))
        report.origins[DEFINITION, *at[1:], "root", "nodes", *nested, name] = written_at
        node: Node
        if isinstance(item, LoopTable):
            until = compile_condition(item.until, (*written_at, "until"), report)
            body = Frame(bodies[name])
            node = LoopNode(
                loop_id=name,
                depends_on=tuple(waits[name]),
                depends_on_mode=item.depends_on_mode,
                body=body,
                until=until,
                max_iterations=item.max_iterations,
                failure_policy=item.failure_policy,
            )
        else:
            node = StepNode(
                step_id=name,
                depends_on=tuple(waits[name]),
                depends_on_mode=item.depends_on_mode,
                branch=item.branch,
                failure_policy=item.failure_policy,
            )
        bodies[outer[-1] if outer else None][name] = node
    return Frame(bodies[None])


def _location(name: str, item: StepTable | LoopTable, flow_at: Location) -> Location:
    return (*flow_at, "loops" if isinstance(item, LoopTable) else "steps", name)


def _nest(flow: FlowTable, items: _Items, at: Location, report: Report) -> _Chains | None:
    parents: dict[str, str] = {}
    for name, loop in flow.loops.items():
        where = (*at, "loops", name)
        if name in flow.steps:
            report.error("invalid_loop", where, "a step has this name too; rename one")
            return None
        if not loop.steps:
            report.error("invalid_loop", (*where, "steps"), "is empty; list the steps to repeat")
        for number, member in enumerate(loop.steps):
            member_at = (*where, "steps", number)
            check_known(
                kind="step",
                name=member,
                known=items,
                code="flow_unknown_step",
                at=member_at,
                report=report,
            )
            if member in parents:
                report.error(
                    "invalid_loop",
                    member_at,
                    f"{quote(member)} is already in the loop {quote(parents[member])}; "
                    "list it once, and nest loops by listing the inner one",
                )
            parents.setdefault(member, name)
    chains: _Chains = {}
    for name in items:
        chain = [name]
        while (parent := parents.get(chain[0])) is not None:
            if parent in chain:
                where = (*at, "loops", parent, "steps")
                report.error("flow_cycle_detected", where, "the loop holds itself; remove it here")
                return None
            if len(chain) > MAX_LOOP_DEPTH:
                report.error("flow_depth_exceeded", (*at, "loops"), TOO_MANY_LOOPS)
                return None
            chain.insert(0, parent)
        chains[name] = tuple(chain)
    return chains


def _lift_dependencies(
    items: _Items, chains: _Chains, at: Location, report: Report
) -> dict[str, dict[str, None]]:
    waits: dict[str, dict[str, None]] = {name: {} for name in items}
    for name, item in items.items():
        for number, other in enumerate(item.depends_on):
            where = (*_location(name, item, at), "depends_on", number)
            if other not in items:
                check_known(
                    kind="step or loop",
                    name=other,
                    known=items,
                    code="flow_unknown_step",
                    at=where,
                    report=report,
                )
                continue
            pairs = zip(chains[name], chains[other], strict=False)
            waiter, awaited = next(((a, b) for a, b in pairs if a != b), (name, name))
            if waiter == awaited and name != other:
                report.error(
                    "flow_cycle_detected",
                    where,
                    f"of {quote(name)} and {quote(other)}, one is inside the other; remove this",
                )
            elif waiter != name and "any" in (item.depends_on_mode, items[waiter].depends_on_mode):
                report.error(
                    "invalid_loop",
                    where,
                    f"with depends_on_mode 'any', a dependency cannot enter a loop; "
                    f"move {quote(other)} to the depends_on of {quote(waiter)}",
                )
            else:
                waits[waiter][awaited] = None
    return waits


def _check_branches(flow: FlowTable, chains: _Chains, at: Location, report: Report) -> None:
    homes: dict[str, tuple[str, ...]] = {}
    for name, step in flow.steps.items():
        loops = chains[name][:-1]
        if step.branch is not None and homes.setdefault(step.branch, loops) != loops:
            report.error(
                "invalid_loop",
                (*at, "steps", name, "branch"),
                "a branch cannot cross a loop's edge; put all of its steps in the same loop",
            )

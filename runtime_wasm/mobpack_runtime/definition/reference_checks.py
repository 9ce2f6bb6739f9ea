"""Diagnostics for templates and conditions: what they name must exist and must have run.

Only the root frame's order matters. Steps that share a loop may read one another in any order,
since an earlier iteration may have left an output.
"""

from collections.abc import Iterator
from typing import NamedTuple

from mobpack_runtime.definition.diagnostics import Location, Report, quote
from mobpack_runtime.definition.extension import FlowExtras
from mobpack_runtime.definition.references import Reference, parse_path, parse_template
from mobpack_runtime.definition.team_checks import check_known
from mobpack_runtime.definition.types import Condition, Flow, LoopNode, Node, Step
from mobpack_runtime.definition.walking import PlacedFrame, paths_of
from mobpack_runtime.errors import InputError


class _Place(NamedTuple):
    top: str  # the node of the root frame that is it or holds it
    loops: tuple[str, ...]


class _Read(NamedTuple):
    reader: str  # both are nodes of the root frame
    source: str
    step: str
    at: Location


def check_references(
    flow: Flow,
    extras: FlowExtras,
    frames: list[PlacedFrame],
    order: list[str] | None,
    at: Location,
    report: Report,
) -> None:
    """`order` is the root frame's running order, if it has one."""
    places: dict[str, _Place] = {}
    loops: dict[str, LoopNode] = {}
    readers: list[tuple[str, Iterator[tuple[Location, Reference]]]] = []
    for placed in frames:
        for name, node in placed.frame.nodes.items():
            top = name if placed.top is None else placed.top
            if isinstance(node, LoopNode):
                loops[node.loop_id] = node
                readers.append(
                    (top, _in_condition(node.until, (*placed.at, name, "until"), report))
                )
            elif step := flow.steps.get(node.step_id):
                places[node.step_id] = _Place(top, placed.loops)
                readers.append((top, _in_step(step, (*at, "steps", node.step_id), report)))

    nodes = frames[0].frame.nodes
    direct = {name: set(node.depends_on) for name, node in nodes.items()}
    distant: list[_Read] = []
    for top, references in readers:
        for where, reference in references:
            if reference.root == "params":
                continue
            check_known("step", reference.step, flow.steps, "template_unknown_step", where, report)
            if (place := places.get(reference.step)) is None:
                continue
            if reference.root == "loops":
                _check_iteration(reference, place, loops, where, report)
            if reference.keys:
                _check_key(reference, flow.steps[reference.step], extras, where, report)
            if place.top not in direct[top] and not (place.top == top and place.loops):
                distant.append(_Read(top, place.top, reference.step, where))
    if distant and order is not None:
        _check_order(distant, nodes, order, report)


def _in_step(step: Step, at: Location, report: Report) -> Iterator[tuple[Location, Reference]]:
    templates: list[tuple[Location, object]] = [((*at, "message"), step.message)]
    if isinstance(step.message, list):
        templates = [
            ((*at, "message", number, "text"), block.get("text"))
            for number, block in enumerate(step.message)
            if block.get("type") == "text"
        ]
    for where, template in templates:
        try:
            parts = parse_template(template) if isinstance(template, str) else []
        except InputError as error:
            report.error(error.code, where, str(error))
        else:
            yield from ((where, part) for part in parts if isinstance(part, Reference))
    if step.condition is not None:
        yield from _in_condition(step.condition, (*at, "condition"), report)


def _in_condition(
    condition: Condition, at: Location, report: Report
) -> Iterator[tuple[Location, Reference]]:
    for where, path in paths_of(condition, at):
        try:
            yield where, parse_path(path)
        except InputError as error:
            report.error(error.code, where, str(error))


def _check_iteration(
    reference: Reference, place: _Place, loops: dict[str, LoopNode], at: Location, report: Report
) -> None:
    if (loop := loops.get(reference.loop)) is None:
        check_known("loop", reference.loop, loops, "template_unknown_loop", at, report)
    elif reference.loop not in place.loops:
        report.error(
            "template_unknown_step",
            at,
            f"{quote(reference.step)} is not in the loop {quote(reference.loop)}; "
            f"write {quote(f'steps.{reference.step}')}",
        )
    elif reference.iteration >= loop.max_iterations > 0:
        report.error(
            "step_not_run_yet",
            at,
            f"{quote(reference.loop)} never has an iteration {reference.iteration}; "
            f"they count from 0 to {loop.max_iterations - 1}",
        )


def _check_key(
    reference: Reference, step: Step, extras: FlowExtras, at: Location, report: Report
) -> None:
    """Where a step yields one bare reply, its format says which keys it has."""
    if step.collection_policy.type != "any" or step.dispatch_mode == "fan_in":
        return
    key = reference.keys[0]
    lacks = f"{quote(reference.step)} has no field {quote(key)}"
    if schema := extras.reply_schemas.get(reference.step):
        fields = schema.get("properties")
        if isinstance(fields, dict) and fields and key not in fields:
            closed = (
                schema.get("additionalProperties") is False and "patternProperties" not in schema
            )
            remedy = report.suggest(key, fields, "add it to that step's schema")
            (report.doubt if closed else report.warning)("unknown_field", at, f"{lacks}; {remedy}")
    elif (step.output_format or ("json" if step.expected_schema_ref else "text")) == "text":
        report.doubt("unknown_field", at, f"{lacks}, since it yields text; give it a schema")


def _check_order(
    reads: list[_Read], nodes: dict[str, Node], order: list[str], report: Report
) -> None:
    # One pass carries each node's ancestors as bits, and only for the nodes in question.
    involved = dict.fromkeys(name for read in reads for name in (read.reader, read.source))
    bits = {name: 1 << number for number, name in enumerate(involved)}
    before: dict[str, int] = {}
    for name in order:
        before[name] = 0
        for other in nodes[name].depends_on:
            before[name] |= before.get(other, 0) | bits.get(other, 0)
    for reader, source, step, at in reads:
        if before[reader] & bits[source]:
            continue
        if reader == source or before[source] & bits[reader]:
            remedy = "read an earlier step, or put both in a loop"
            report.error("step_not_run_yet", at, f"{quote(step)} cannot have run yet; {remedy}")
            continue
        remedy = f"add {quote(source)} to the depends_on of {quote(reader)}"
        if nodes[reader].depends_on in ((), nodes[source].depends_on):
            report.error("step_not_run_yet", at, f"{quote(step)} cannot have run yet; {remedy}")
        else:
            report.doubt("step_not_run_yet", at, f"{quote(step)} may not have run yet; {remedy}")

"""Diagnostics for templates and conditions: what they name must exist and must have run.

Order is binding only in the root frame. Steps that share a loop may read one another in any
order, since an earlier iteration may have left an output.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import Extension, FlowExtras, StepExtras
from mobpack_runtime.team.definition.layout import Placeholder
from mobpack_runtime.team.definition.references import (
    Reference,
    is_index,
    parse_path,
    parse_template,
    templates_in,
)
from mobpack_runtime.team.definition.team_checks import check_known
from mobpack_runtime.team.definition.types import Condition, Flow, LoopNode, Node, Step
from mobpack_runtime.team.definition.walking import PlacedFrame, paths_of

_ADD_PROPERTIES = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"}

_WaitsFor = Callable[[str, str], bool]


class _Place(NamedTuple):
    top: str  # the node of the root frame that is it or holds it
    loops: tuple[str, ...]
    frame: int
    node: str


class _Read(NamedTuple):
    reader: str  # two nodes of one frame
    source: str
    step: str
    at: Location


def check_references(
    flow: Flow,
    extras: FlowExtras,
    frames: list[PlacedFrame],
    orders: list[list[str] | None],
    extension: Extension,
    input_schema: dict[str, Any] | None,
    at: Location,
    report: Report,
) -> None:
    """`orders` has each frame's running order, or None for one with a cycle."""
    places: dict[str, _Place] = {}
    loops: dict[str, LoopNode] = {}
    readers: list[tuple[_Place, Iterator[tuple[Location, Reference]]]] = []
    for number, placed in enumerate(frames):
        for name, node in placed.frame.nodes.items():
            here = _Place(name if placed.top is None else placed.top, placed.loops, number, name)
            if isinstance(node, LoopNode):
                loops[node.loop_id] = node
                until_at = (*placed.at, name, "until")
                readers.append((here, _in_condition(node.until, until_at, report)))
            elif step := flow.steps.get(node.step_id):
                places[node.step_id] = here
                step_at = (*at, "steps", node.step_id)
                readers.append((here, _in_step(step, extras.step(node.step_id), step_at, report)))

    direct = {name: set(node.depends_on) for name, node in frames[0].frame.nodes.items()}
    reads: dict[int, list[_Read]] = defaultdict(list)  # by frame, those that need its order
    for here, references in readers:
        node = frames[here.frame].frame.nodes[here.node]
        for_each = extras.step(node.id).for_each or ""
        for where, reference in references:
            is_file = reference.root == "item" and for_each.startswith("files.")
            if reference.root == "files" or is_file:
                from mobpack_runtime.team.definition.file_checks import check_file_reference

                check_file_reference(reference, for_each, extension, where, report)
            if reference.root == "params" and reference.keys and input_schema and report.thorough:
                _check_param(reference.keys[0], input_schema, where, report)
            if not reference.step:
                continue
            name = reference.step
            check_known(
                "step", name, flow.steps, code="template_unknown_step", at=where, report=report
            )
            if (there := places.get(name)) is None:
                continue
            if reference.root == "loops":
                _check_iteration(reference, there, loops, where, report)
            if reference.keys:
                _check_key(reference, flow.steps[name], extras, where, report)
            if there.top != here.top or not there.loops:
                if there.top not in direct[here.top]:
                    reads[0].append(_Read(here.top, there.top, name, where))
            elif there.frame == here.frame and reference.root == "steps":
                reads[here.frame].append(_Read(here.node, there.node, name, where))
    for number, its_reads in reads.items():
        if order := orders[number]:
            check = _check_body_order if number else _check_root_order
            nodes = frames[number].frame.nodes
            check(its_reads, nodes, _ordering(its_reads, nodes, order), report)


def _in_step(
    step: Step, extras: StepExtras, at: Location, report: Report
) -> Iterator[tuple[Location, Reference]]:
    templates: list[tuple[Location, object]] = [((*at, "message"), step.message)]
    if isinstance(step.message, list):
        templates = [
            ((*at, "message", number, "text"), block.get("text"))
            for number, block in enumerate(step.message)
            if block.get("type") == "text"
        ]
        templates += [
            ((*at, "message", number, "path"), block.get("path"))
            for number, block in enumerate(step.message)
            if block.get("type") == "file"
        ]
    if extras.arguments:
        found = templates_in(extras.arguments)
        templates += [((*at, "arguments", *keys), text) for keys, text in found]
    for where, template in templates:
        try:
            parts = parse_template(template) if isinstance(template, str) else []
        except InputError as error:
            report.error(error.code, where, str(error))
        else:
            for part in parts:
                if isinstance(part, Reference):
                    inside = (*where, Placeholder(part.text))
                    if extras.for_each is None:
                        _refuse_item(part, inside, report)
                    yield inside, part
    if extras.for_each is not None:
        yield from _in_paths([((*at, "for_each"), extras.for_each)], report)
    if step.condition is not None:
        yield from _in_condition(step.condition, (*at, "condition"), report)


def _in_condition(
    condition: Condition, at: Location, report: Report
) -> Iterator[tuple[Location, Reference]]:
    return _in_paths(paths_of(condition, at), report)


def _in_paths(
    paths: Iterable[tuple[Location, str]], report: Report
) -> Iterator[tuple[Location, Reference]]:
    for where, path in paths:
        try:
            reference = parse_path(path)
        except InputError as error:
            report.error(error.code, where, str(error))
        else:
            _refuse_item(reference, where, report)
            yield where, reference


def _refuse_item(reference: Reference, at: Location, report: Report) -> None:
    if reference.root in ("item", "index"):
        remedy = "it has a value only in the message or arguments of a step with for_each"
        report.error("invalid_path", at, f"{quote(reference.text)} means nothing here; {remedy}")


def _check_param(name: str, schema: dict[str, Any], at: Location, report: Report) -> None:
    declared = schema.get("properties")
    if not isinstance(declared, dict) or name in declared or schema.keys() & _ADD_PROPERTIES:
        return
    others = schema.get("additionalProperties")
    if others or (name == "prompt" and others is None):
        return
    remedy = report.suggest(name, declared, "add it to the schema's properties")
    report.warning("unknown_param", at, f"the input schema has no {quote(name)}; {remedy}")


def _check_iteration(
    reference: Reference, place: _Place, loops: dict[str, LoopNode], at: Location, report: Report
) -> None:
    if (loop := loops.get(reference.loop)) is None:
        check_known(
            "loop", reference.loop, loops, code="template_unknown_loop", at=at, report=report
        )
    elif reference.loop not in place.loops:
        report.error(
            "template_unknown_step",
            at,
            f"{quote(reference.step)} is not in the loop {quote(reference.loop)}; "
            f"write {quote(f'steps.{reference.step}')}",
        )
    elif loop.max_iterations > 0 and reference.iteration >= loop.max_iterations:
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
    own = extras.step(reference.step)
    if own.for_each is not None:
        if not is_index(reference.keys[0]):
            remedy = f"write {quote(f'steps.{reference.step}.0')} for its first item"
            report.error("unknown_field", at, f"{quote(reference.step)} yields a list; {remedy}")
        return
    if own.kind == "code" and reference.step not in extras.reply_schemas:
        return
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


def _ordering(reads: list[_Read], nodes: dict[str, Node], order: list[str]) -> _WaitsFor:
    # One pass carries each node's ancestors as bits, and only for the nodes in question.
    involved = dict.fromkeys(name for read in reads for name in (read.reader, read.source))
    bits = {name: 1 << number for number, name in enumerate(involved)}
    before = dict.fromkeys(order, 0)
    for name in order:
        for other in nodes[name].depends_on:
            before[name] |= before.get(other, 0) | bits.get(other, 0)
    return lambda later, earlier: bool(before[later] & bits[earlier])


def _check_root_order(
    reads: list[_Read], nodes: dict[str, Node], waits_for: _WaitsFor, report: Report
) -> None:
    for reader, source, step, at in reads:
        if waits_for(reader, source):
            continue
        remedy = f"add {quote(source)} to the depends_on of {quote(reader)}"
        if reader == source or waits_for(source, reader):
            remedy = "read an earlier step, or put both in a loop"
        elif nodes[reader].depends_on not in ((), nodes[source].depends_on):
            report.doubt("step_not_run_yet", at, f"{quote(step)} may not have run yet; {remedy}")
            continue
        report.error("step_not_run_yet", at, f"{quote(step)} cannot have run yet; {remedy}")


def _check_body_order(
    reads: list[_Read], nodes: dict[str, Node], waits_for: _WaitsFor, report: Report
) -> None:
    """`steps.ID` shows the newest iteration with any output, so an iteration's first output
    hides the iteration before.
    """
    for reader, source, step, at in reads:
        if nodes[reader].depends_on and (reader == source or waits_for(source, reader)):
            report.warning(
                "earlier_iteration_hidden",
                at,
                f"{quote(step)} reads as null here, because this iteration has already begun; "
                "read it in the loop's first step, which still sees the iteration before",
            )

"""The nested parts of a flow, each with its location, visited without recursion."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from mobpack_runtime.team.definition.diagnostics import Location
from mobpack_runtime.team.definition.layout import DEFINITION
from mobpack_runtime.team.definition.types import (
    And,
    Comparison,
    Condition,
    Definition,
    Flow,
    Frame,
    In,
    Not,
    Or,
    Step,
)


class PlacedFrame(Struct, frozen=True):
    frame: Frame
    at: Location  # of its table of nodes
    loops: tuple[str, ...] = ()  # those around it, outermost first
    top: str | None = None  # the node of the root frame that holds it


def frames_of(flow: Flow, at: Location = ()) -> list[PlacedFrame]:
    """The root frame, then each loop's body."""
    frames = [PlacedFrame(flow.frame(), (*at, "root", "nodes") if flow.root else (*at, "steps"))]
    for outer in frames:
        frames += [
            PlacedFrame(
                node.body,
                (*outer.at, name, "body", "nodes"),
                (*outer.loops, node.id),
                name if outer.top is None else outer.top,
            )
            for name, node in outer.frame.nodes.items()
            if node.body is not None
        ]
    return frames


def steps_of(definition: Definition) -> Iterator[tuple[Location, Step]]:
    for flow_id, flow in definition.flows.items():
        for step_id, step in flow.steps.items():
            yield (DEFINITION, "flows", flow_id, "steps", step_id), step


def blocks_of(definition: Definition) -> Iterator[tuple[Location, dict[str, Any]]]:
    for at, step in steps_of(definition):
        if not isinstance(step.message, str):
            for number, block in enumerate(step.message):
                yield (*at, "message", number), block


def paths_of(condition: Condition, at: Location) -> Iterator[tuple[Location, str]]:
    return ((where, part.path) for where, part in comparisons_of(condition, at))


def comparisons_of(
    condition: Condition, at: Location
) -> Iterator[tuple[Location, Comparison | In]]:
    pending = [(at, condition)]
    for where, part in pending:
        if isinstance(part, And | Or):
            pending += [((*where, "exprs", n), inner) for n, inner in enumerate(part.exprs)]
        elif isinstance(part, Not):
            pending.append(((*where, "expr"), part.expr))
        else:
            yield where, part

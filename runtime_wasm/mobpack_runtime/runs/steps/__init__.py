"""One module for each kind of node in a flow.

A new kind needs a module here, its declaration in `team.definition`, and a case in `kind_of`. It
builds on `NodeKind`; or on `StepKind`, for conditions, spans and supervision; or on `ItemSteps`,
which adds maps and retries.
"""

from typing import Any

from mobpack_runtime.runs.steps.kind import NodeKind
from mobpack_runtime.runs.steps.loop import Loops
from mobpack_runtime.runs.steps.turn import TurnSteps
from mobpack_runtime.team.definition.extension import FlowExtras
from mobpack_runtime.team.definition.types import Node


def kind_of(node: Node, extras: FlowExtras) -> type[NodeKind[Any]]:
    """The rarer kinds are imported only for a flow that has them."""
    if node.body is not None:
        return Loops
    step = extras.step(node.id)
    match step.kind:
        case "turn" if step.for_each is None:
            return TurnSteps
        case "turn":
            from mobpack_runtime.runs.steps.turn_map import TurnMaps

            return TurnMaps
        case "code":
            from mobpack_runtime.runs.steps.code import CodeSteps

            return CodeSteps
        case "ask":
            from mobpack_runtime.runs.steps.ask import AskSteps

            return AskSteps

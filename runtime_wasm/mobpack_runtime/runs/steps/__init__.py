"""One module for each kind of node in a flow.

A new kind needs a module here, its declaration in `team.definition`, and a line in `_KINDS`. It
builds on `NodeKind`; or on `StepKind`, for conditions, spans and supervision; or on `ItemSteps`,
which adds maps and retries.
"""

from functools import cache
from importlib import import_module
from typing import Any

from mobpack_runtime.runs.steps.kind import NodeKind
from mobpack_runtime.team.definition.extension import FlowExtras
from mobpack_runtime.team.definition.types import Node

# The module and class of each. It is imported when a flow first has such a node.
_KINDS = {
    "loop": "loop.Loops",
    "turn": "turn.TurnSteps",
    "turn for each": "turn_map.TurnMaps",
    "code": "code.CodeSteps",
    "code for each": "code.CodeSteps",
    "ask": "ask.AskSteps",
}


def kind_of(node: Node, extras: FlowExtras) -> type[NodeKind[Any]]:
    if node.body is not None:
        return _load("loop")
    step = extras.step(node.id)
    return _load(step.kind if step.for_each is None else f"{step.kind} for each")


@cache
def _load(name: str) -> type[NodeKind[Any]]:
    module, _, class_name = _KINDS[name].partition(".")
    kind: type[NodeKind[Any]] = getattr(import_module(f"{__name__}.{module}"), class_name)
    return kind

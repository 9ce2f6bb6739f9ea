"""One module for each kind of node in a flow.

A new kind needs a module here, with a `NodeKind` (or a `StepKind`, which brings conditions, spans,
supervision and retries), its declaration in `team.definition.types`, and a line in `KINDS`.
"""

from typing import Any

from mobpack_runtime.runs.steps.kind import NodeKind
from mobpack_runtime.runs.steps.loop import Loops
from mobpack_runtime.runs.steps.turn import TurnSteps
from mobpack_runtime.team.definition.types import LoopNode, Node, StepNode

KINDS: dict[type[Node], type[NodeKind[Any]]] = {
    StepNode: TurnSteps,
    LoopNode: Loops,
}

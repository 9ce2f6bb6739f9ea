"""The parameters that a flow reads, so that a form with no schema asks for only those."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.extension import FlowExtras
from mobpack_runtime.team.definition.references import Reference, parse_template, templates_in
from mobpack_runtime.team.definition.types import Condition, Flow, In, LoopNode
from mobpack_runtime.team.definition.walking import comparisons_of, frames_of

ParamKind = Literal["text", "json"]

ANY_PARAM = "*"  # the flow reads `params` whole


def params_read(flow: Flow, extras: FlowExtras) -> dict[str, ParamKind]:
    """By name. One is `json` if any of its uses may need more than text."""
    kinds: dict[str, ParamKind] = {}
    for path, takes_text in _uses(flow, extras):
        root, *keys = path.split(".")
        if root == "params":
            name = keys[0] if keys else ANY_PARAM
            is_text = takes_text and len(keys) == 1 and kinds.get(name) != "json"
            kinds[name] = "text" if is_text else "json"
    return kinds


def _uses(flow: Flow, extras: FlowExtras) -> Iterator[tuple[str, bool]]:
    """Each path that is read, and whether text will do there."""
    for step_id, step in flow.steps.items():
        own = extras.step(step_id)
        if own.for_each:
            yield own.for_each, False
        for _, template in templates_in([step.message, own.arguments]):
            with suppress(InputError):  # a faulty pack is described too
                parts = parse_template(template)
                yield from ((part.text, True) for part in parts if isinstance(part, Reference))
        if step.condition:
            yield from _compared(step.condition)
    for placed in frames_of(flow):
        for node in placed.frame.nodes.values():
            if isinstance(node, LoopNode):
                yield from _compared(node.until)


def _compared(condition: Condition) -> Iterator[tuple[str, bool]]:
    for _, part in comparisons_of(condition, ()):
        values = part.values if isinstance(part, In) else [part.value]
        yield part.path, all(isinstance(value, str) for value in values)

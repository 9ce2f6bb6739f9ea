"""Which inputs are files, and what a flow's steps read of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mobpack_runtime.team.definition.extension import FileCount, FlowExtras, StepExtras
from mobpack_runtime.team.definition.references import (
    Reference,
    is_index,
    parse_path,
    parse_template,
    templates_in,
)
from mobpack_runtime.team.definition.types import Flow, LoopNode, Step
from mobpack_runtime.team.definition.walking import frames_of, paths_of


class FileRead(NamedTuple):
    step: str  # empty for a loop's condition
    name: str  # of the input
    position: int | None  # None for each of its files
    how: str  # `message` or `value` for its text, or `block` for the file itself


def is_file_schema(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("format") == "file"


def file_inputs_of(schema: dict[str, Any] | None) -> dict[str, FileCount]:
    properties = (schema or {}).get("properties")
    found: dict[str, FileCount] = {}
    for name, part in properties.items() if isinstance(properties, dict) else ():
        if is_file_schema(part):
            found[name] = "one"
        elif isinstance(part, dict) and is_file_schema(part.get("items")):
            found[name] = "several"
    return found


def file_reads(flow: Flow, extras: FlowExtras) -> Iterator[FileRead]:
    """Of a flow that has passed its checks."""
    for step_id, step in flow.steps.items():
        own = extras.step(step_id)
        for how, reference in _references(step, own):
            root = reference.root
            keys = reference.keys
            if root == "item" and own.for_each is not None:
                listed = parse_path(own.for_each)
                root = listed.root
                keys = (*listed.keys, *keys)
            if keys and (root in ("params", "files") if how == "block" else _is_text(root, keys)):
                yield FileRead(step_id, keys[0], _index_in(keys), how)
    for placed in frames_of(flow):
        for node in placed.frame.nodes.values():
            for _, path in paths_of(node.until, ()) if isinstance(node, LoopNode) else ():
                reference = parse_path(path)
                if _is_text(reference.root, reference.keys):
                    yield FileRead("", reference.keys[0], _index_in(reference.keys), "value")


def _is_text(root: str, keys: tuple[str, ...]) -> bool:
    return root == "files" and len(keys) > 1 and keys[-1] == "text"


def _index_in(keys: tuple[str, ...]) -> int | None:
    return int(keys[1]) if len(keys) > 1 and is_index(keys[1]) else None


def _references(step: Step, extras: StepExtras) -> Iterator[tuple[str, Reference]]:
    is_text = isinstance(step.message, str)
    blocks: Any = [{"type": "text", "text": step.message}] if is_text else step.message
    templates = [("value", text) for _, text in templates_in(extras.arguments)]
    for block in blocks:
        if block["type"] == "text":
            templates.append(("message", block["text"]))
        elif block["type"] == "file":
            match parse_template(block["path"]):
                case ["", Reference() as only, ""]:
                    yield "block", only
    for how, template in templates:
        for part in parse_template(template):
            if isinstance(part, Reference):
                yield how, part
    for _, path in paths_of(step.condition, ()) if step.condition else ():
        yield "value", parse_path(path)

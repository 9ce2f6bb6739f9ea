"""What a flow's paths refer to, and the templates and conditions that use them."""

from collections.abc import Mapping
from typing import Any, Final

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition import types as d
from mobpack_runtime.team.definition.references import (
    Reference,
    is_index,
    parse_path,
    parse_template,
)

ABSENT: Final = object()

_compact_json = msgspec.json.Encoder(order="sorted").encode


class Item(Struct, frozen=True, gc=False):
    """One element of the list that a map goes through."""

    index: int
    value: Any


class Values:
    """The parameters of a run and its outputs so far. Lookups raise InputError."""

    def __init__(
        self,
        params: dict[str, Any],
        loops_around: Mapping[str, tuple[str, ...]],
        files: dict[str, Any] | None = None,
    ) -> None:
        self._params = params
        self._files = files or {}
        self._loops_around = loops_around
        self._outputs: dict[str, Any] = {}
        self._templates: dict[str, list[str | Reference]] = {}
        self.count = 0  # of the outputs that were added
        # For each loop: where it last ran, and the outputs of each iteration that has any.
        self._loops: dict[str, tuple[list[str], dict[int, dict[str, Any]]]] = {}

    def add(self, step: str, place: str, output: Any) -> None:
        self.count += 1
        loops = self._loops_around[step]
        if not loops:
            self._outputs[step] = output
        numbers = place.split(".")
        for depth, loop in enumerate(loops):
            if loop not in self._loops or self._loops[loop][0] != numbers[:depth]:
                self._loops[loop] = numbers[:depth], {}
            self._loops[loop][1].setdefault(int(numbers[depth]), {})[step] = output

    def _start_of(self, path: Reference, item: Item | None) -> Any:
        if item is not None and path.root in ("item", "index"):
            return item.value if path.root == "item" else item.index
        if path.root == "params":
            return self._params
        if path.root == "files":
            return self._files
        if path.root == "loops":
            iterations = self._loops[path.loop][1] if path.loop in self._loops else {}
            return iterations.get(path.iteration, {}).get(path.step, ABSENT)
        loops = self._loops_around.get(path.step)
        if loops and loops[-1] in self._loops:
            newest = next(reversed(self._loops[loops[-1]][1].values()))
            return newest.get(path.step, ABSENT)
        return self._outputs.get(path.step, ABSENT)

    def resolve(self, path: Reference, item: Item | None = None) -> Any:
        value = self._start_of(path, item)
        if value is ABSENT:
            return value
        for key in path.keys:
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and is_index(key) and int(key) < len(value):
                value = value[int(key)]
            else:
                known = ", ".join(list(value)[:10]) if isinstance(value, dict) else ""
                has = f"; it has {known}" if known else ""
                raise InputError(f"{path.text}: there is no '{key}'{has}", code="missing_value")
        return value

    def render(self, template: str, max_chars: int, item: Item | None = None) -> str:
        parts = []
        size = 0
        for part in self._parsed(template):
            if not part:
                continue
            value = part if isinstance(part, str) else self.resolve(part, item)
            if not isinstance(value, str):
                value = "null" if value is ABSENT else _compact_json(value).decode()
            parts.append(value)
            size += len(value)
            if size > max_chars:
                raise InputError(f"the message exceeds {max_chars} characters (max_message_chars)")
        return "".join(parts)

    def fill(self, arguments: Any, max_chars: int, item: Item | None = None) -> Any:
        """Render each string within. One that is a single placeholder keeps its value's type."""
        if isinstance(arguments, dict):
            return {key: self.fill(part, max_chars, item) for key, part in arguments.items()}
        if isinstance(arguments, list):
            return [self.fill(part, max_chars, item) for part in arguments]
        if not isinstance(arguments, str):
            return arguments
        match self._parsed(arguments):
            case ["", Reference() as only, ""]:
                value = self.resolve(only, item)
                return None if value is ABSENT else value
        return self.render(arguments, max_chars, item)

    def _parsed(self, template: str) -> list[str | Reference]:
        if template not in self._templates:
            self._templates[template] = parse_template(template)
        return self._templates[template]

    def holds(self, condition: d.Condition) -> bool:
        match condition:
            case d.And():
                return all(map(self.holds, condition.exprs))
            case d.Or():
                return any(map(self.holds, condition.exprs))
            case d.Not():
                return not self.holds(condition.expr)
        found = self.resolve(parse_path(condition.path))
        if found is ABSENT:
            return False
        if isinstance(condition, d.In):
            return any(_equal(found, value) for value in condition.values)
        if isinstance(condition, d.Eq):
            return _equal(found, condition.value)
        types = {type(found), type(condition.value)}
        if not (types <= {int, float} or types == {str}):
            raise InputError(
                f"{condition.path} is {_compact_json(found).decode()[:60]}, which cannot be "
                f"ordered against {_compact_json(condition.value).decode()[:60]}"
            )
        return bool(
            found > condition.value if isinstance(condition, d.Gt) else found < condition.value
        )


def _equal(a: Any, b: Any) -> bool:
    """As JSON text, because there 1, 1.0 and true all differ."""
    return _compact_json(a) == _compact_json(b)

"""The syntax of paths and templates, shared by the diagnostics and the scheduler."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.diagnostics import quote

_QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)')\s*\}\}""")


class Reference(Struct, frozen=True):
    """A parsed path: where it starts, then the keys and indexes to follow."""

    text: str
    root: Literal["params", "files", "steps", "loops", "item", "index"]
    keys: tuple[str, ...]
    step: str = ""
    loop: str = ""
    iteration: int = 0


def parse_path(text: str) -> Reference:
    """Raises InputError."""
    match text.split("."):
        case ["params", *keys]:
            return Reference(text, "params", tuple(keys))
        case ["files", name, *keys]:
            return Reference(text, "files", (name, *keys))
        case ["item", *keys]:
            return Reference(text, "item", tuple(keys))
        case ["index"]:
            return Reference(text, "index", ())
        case ["steps", step, "output", *keys] | ["steps", step, *keys]:
            return Reference(text, "steps", tuple(keys), step)
        case ["loops", loop, "iterations", number, "steps", step, *keys] if is_index(number):
            return Reference(
                text, "loops", keys=tuple(keys), step=step, loop=loop, iteration=int(number)
            )
    raise InputError(
        f"{quote(text)} is not a path; "
        "write params.NAME, files.NAME.text, steps.ID or loops.ID.iterations.N.steps.ID",
        code="invalid_path",
    )


def is_index(key: str) -> bool:
    return key.isascii() and key.isdigit() and len(key) < 19


def parse_template(template: str) -> list[str | Reference]:
    """Split into text and placeholders. Raises InputError.

    A `}}` that closes nothing is text, and so is a quoted string in a placeholder.
    """
    parts: list[str | Reference] = []
    done = 0
    while (start := template.find("{{", done)) != -1:
        parts.append(template[done:start])
        inside = start + 2
        if quoted := _QUOTED.match(template, inside):
            parts.append(quoted[1] or quoted[2] or "")
            done = quoted.end()
            continue
        end = template.find("}}", inside)
        path = template[inside:end]
        if end == -1 or "}" in path or "{{" in path or not path.strip():
            raise InputError(
                f"the placeholder that starts {quote(template[start : inside + 30])} is not of the "
                'form {{ path }}; close it, or write {{ "{{" }} for braces that are meant as text',
                code="invalid_template",
            )
        parts.append(parse_path(path.strip()))
        done = end + 2
    parts.append(template[done:])
    return parts


def has_quoted_text(template: str) -> bool:
    return any(_QUOTED.match(template, brace.end()) for brace in re.finditer(r"\{\{", template))


def templates_in(value: Any) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each string within a step's arguments, with the keys that lead to it."""
    pending: list[tuple[tuple[str | int, ...], Any]] = [((), value)]
    for keys, part in pending:
        if isinstance(part, str):
            yield keys, part
        elif isinstance(part, dict):
            pending += [((*keys, key), inner) for key, inner in part.items()]
        elif isinstance(part, list):
            pending += [((*keys, number), inner) for number, inner in enumerate(part)]

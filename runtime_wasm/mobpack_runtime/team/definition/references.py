"""The syntax of paths and templates, shared by the diagnostics and the scheduler."""

from typing import Literal

from msgspec import Struct

from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.diagnostics import quote


class Reference(Struct, frozen=True):
    """A parsed path: where it starts, then the keys and indexes to follow."""

    text: str
    root: Literal["params", "steps", "loops"]
    keys: tuple[str, ...]
    step: str = ""
    loop: str = ""
    iteration: int = 0


def parse_path(text: str) -> Reference:
    """Raises InputError."""
    match text.split("."):
        case ["params", *keys]:
            return Reference(text, "params", tuple(keys))
        case ["steps", step, "output", *keys] | ["steps", step, *keys]:
            return Reference(text, "steps", tuple(keys), step)
        case ["loops", loop, "iterations", number, "steps", step, *keys] if is_index(number):
            return Reference(
                text, "loops", keys=tuple(keys), step=step, loop=loop, iteration=int(number)
            )
    raise InputError(
        f"{quote(text)} is not a path; "
        "write params.NAME, steps.ID or loops.ID.iterations.N.steps.ID",
        code="invalid_path",
    )


def is_index(key: str) -> bool:
    return key.isascii() and key.isdigit() and len(key) < 19


def parse_template(template: str) -> list[str | Reference]:
    """Split into text and placeholders. A `}}` that closes nothing is text. Raises InputError."""
    text, *placeholders = template.split("{{")
    parts: list[str | Reference] = [text]
    for piece in placeholders:
        path, closed, text = piece.partition("}}")
        if not closed or "}" in path or not path.strip():
            raise InputError(
                f"the placeholder that starts {quote('{{' + piece[:30])} is not of the form "
                "{{ path }}; close it, or put a space between braces that are meant as text",
                code="invalid_template",
            )
        parts += parse_path(path.strip()), text
    return parts

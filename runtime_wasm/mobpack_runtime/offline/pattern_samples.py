"""Short texts that a regular expression is likely to match. The caller checks that it does."""

import math
import re
import string
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]  # the only parser for `re`'s own syntax
from typing import Any

from mobpack_runtime.limits.models import MAX_EXAMPLE_CHARS

_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + " _-.,:/"
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}
_VARIANTS = 100


def matching_texts(pattern: str, shortest: int, longest: int) -> Iterator[str]:
    """Raises OverflowError if the pattern asks for a huge text."""
    try:
        tree = _parser.parse(pattern)
    except re.error:
        return
    seen = set()
    for variant in range(_VARIANTS):
        text = _Writer(variant, stretch=0).write(tree)
        for stretch in max(shortest - len(text), 0), 8:
            text = _Writer(variant, stretch).write(tree).ljust(shortest, "a")
            if len(text) <= longest and text not in seen:
                seen.add(text)
                yield text


class _Writer:
    def __init__(self, variant: int, stretch: int) -> None:
        self._variant = variant
        self._stretch = stretch  # characters to add, by repeating more than is needed
        self._groups: dict[int, str] = {}

    def write(self, tree: Any) -> str:
        return "".join([self._piece(str(operation), detail) for operation, detail in tree])

    def _piece(self, operation: str, detail: Any) -> str:
        match operation:
            case "LITERAL":
                return chr(detail)
            case "ANY":
                return self._pick(_ALPHABET)
            case "NOT_LITERAL":
                return self._pick(_ALPHABET.replace(chr(detail), ""))
            case "IN":
                return self._pick(_members(detail))
            case "BRANCH":
                return self.write(detail[1][self._variant % len(detail[1])])
            case "SUBPATTERN":
                self._groups[detail[0]] = self.write(detail[3])
                return self._groups[detail[0]]
            case "GROUPREF":
                return self._groups.get(detail, "")
            case "GROUPREF_EXISTS":
                return self.write(detail[1]) if detail[0] in self._groups else ""
            case "MAX_REPEAT" | "MIN_REPEAT":
                fewest, most, tree = detail
                text = self.write(tree) if most else ""
                more = min(math.ceil(self._stretch / len(text)), most - fewest) if text else 0
                self._stretch = max(self._stretch - more * len(text), 0)
                if len(text) * (fewest + more) > MAX_EXAMPLE_CHARS:
                    raise OverflowError
                return str(text * (fewest + more))
        return ""  # anchors and look-arounds take no room

    def _pick(self, characters: str) -> str:
        return characters[self._variant % len(characters)] if characters else ""


def _members(items: Any) -> str:
    """Some of the characters in a class."""
    found = ""
    ranges = []
    for operation, detail in items:
        if str(operation) == "CATEGORY":
            code = _CATEGORIES[str(detail).rpartition("_")[2]]
            found += "".join(re.findall(code.upper() if "NOT" in str(detail) else code, _ALPHABET))
        elif str(operation) != "NEGATE":
            low, high = detail if str(operation) == "RANGE" else (detail, detail)
            ranges.append(range(low, high + 1))
    if str(items[0][0]) == "NEGATE":
        excluded = {*found, *(c for c in _ALPHABET if any(ord(c) in span for span in ranges))}
        return "".join([c for c in _ALPHABET if c not in excluded])
    return "".join([chr(code) for span in ranges for code in span[:26]]) + found

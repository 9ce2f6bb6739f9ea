"""Telling a changed prompt from one that differs only as any two runs do."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from mobpack_runtime.messages import Block, File, Image, Text, ToolResult

# What a tool makes up afresh in each run: UUIDs, our own ids, and times.
GENERATED = re.compile(
    r"\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{12}"
    r"|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)\b"
)
_FAN_IN = re.compile(r'\[\s*\{\s*"(?:target|output)"\s*:')
_read_json = json.JSONDecoder().raw_decode
_LONG_LINE = 160
_PAUSE = re.compile(r'(?<=[.!?] )|(?<=,)(?=["{])')


class Drift(Struct, frozen=True):
    """A member was asked something other than what was recorded."""

    member: str
    diff: str

    def __str__(self) -> str:
        return f"what {self.member} is asked differs from the recording:\n{self.diff}"


def in_fixed_order(value: Any) -> Any:
    """A fan_in step lists its outputs as they finish. This sorts such lists, wherever they are."""
    if isinstance(value, dict):
        return {key: in_fixed_order(item) for key, item in value.items()}
    if isinstance(value, str):
        return _sort_within(value)
    if not isinstance(value, list):
        return value
    items = list(map(in_fixed_order, value))
    if all(isinstance(item, dict) and item.keys() == {"target", "output"} for item in items):
        items.sort(key=lambda item: str(item["target"]))
    return items


def _sort_within(text: str) -> str:
    pieces: list[str] = []
    done = 0
    while found := _FAN_IN.search(text, done):
        try:
            value, end = _read_json(text, found.start())
            fixed = msgspec.json.encode(in_fixed_order(value), order="sorted").decode()
        except (ValueError, RecursionError):
            break
        pieces += text[done : found.start()], fixed
        done = end
    return "".join(pieces) + text[done:]


def comparable(heard: Iterable[Block]) -> list[str]:
    """What was heard, free of the order of its arrival and of what tools generate."""
    texts = []
    for block in heard:
        match block:
            case Text(text):
                texts.append(_sort_within(text))
            case ToolResult(call_id, name, content):
                result = GENERATED.sub("<generated>", _sort_within(content))
                texts.append(f"{name} ({call_id}) returned: {result}")
            case Image(path=digest):
                texts.append(f"image {digest}")
            case File(path=digest):
                texts.append(f"file {digest}")
    return sorted(texts)


def generated_in(heard: Iterable[Block]) -> list[str]:
    results = sorted((b.call_id, b.content) for b in heard if type(b) is ToolResult)
    return [found for _, content in results for found in GENERATED.findall(_sort_within(content))]


def text_diff(before: str, after: str, before_name: str, after_name: str) -> str:
    """A unified diff. Long lines are cut into sentences, so that the change can be seen."""
    from difflib import unified_diff

    def lines(text: str) -> list[str]:
        return [
            piece
            for line in text.split("\n")
            for piece in (_PAUSE.split(line) if len(line) > _LONG_LINE else [line])
        ]

    diff = unified_diff(lines(before), lines(after), before_name, after_name, n=1, lineterm="")
    return "\n".join(diff)

"""`${NAME}` in a server's settings: filled in on the way out, and hidden on the way back."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from msgspec import structs

from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.powers import SECRET
from mobpack_runtime.team.definition.types import McpServer


class Secrets:
    def __init__(self, names: Iterable[str], available: Mapping[str, str], user: str) -> None:
        """Raises InputError for a name that is not available."""
        self.values: dict[str, str] = {}
        self.marks: dict[str, str] = {}  # what stands for each spelling of a value
        for name in names:
            if not (value := available.get(name, "").strip()):
                raise InputError(
                    f"{user} needs the environment variable {name}; set it", code="missing_secret"
                )
            self.values[name] = value
            self.marks |= dict.fromkeys(_spellings(value), f"[secret:{name}]")
        longest_first = sorted(self.marks, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self.marks[found[0]], text) if self.marks else text

    def hide_within(self, value: Any) -> Any:
        """For a JSON value."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_within(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self.hide_within, value))
        return self.hide(value) if isinstance(value, str) else value


def secrets_of(spec: McpServer, available: Mapping[str, str]) -> Secrets:
    """Raises InputError."""
    texts = spec.command, *spec.args, *spec.env.values(), spec.url, *spec.headers.values()
    names = re.findall(SECRET, " ".join(filter(None, texts)))
    return Secrets(names, available, f"the MCP server '{spec.name}'")


def filled(spec: McpServer, secrets: Secrets) -> McpServer:
    def fill(text: str) -> str:
        return re.sub(SECRET, lambda found: secrets.values[found[1]], text)

    return structs.replace(
        spec,
        command=spec.command and fill(spec.command),
        args=tuple(map(fill, spec.args)),
        env={name: fill(text) for name, text in spec.env.items()},
        url=spec.url and fill(spec.url),
        headers={name: fill(text) for name, text in spec.headers.items()},
    )


def _spellings(value: str) -> set[str]:
    """As it is, and as JSON, a URL or a Python error would quote it."""
    raw = value.encode(errors="replace")
    in_json = json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]
    in_url = quote(raw), quote(raw, safe=""), quote_plus(raw)
    return {value, *in_json, *in_url, repr(raw)[2:-1]}

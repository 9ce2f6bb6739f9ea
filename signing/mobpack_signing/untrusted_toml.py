"""TOML from a stranger."""

import re
import tomllib
from typing import Any

_NAME = r"""(?:[A-Za-z0-9_-]++|'[^'\n]*+'|"(?:\\.|[^\\"\n])*+")"""
_MAX_KEY_PARTS = 32


def has_long_key(text: str, max_parts: int) -> bool:
    """Ask before parsing: tomllib's time and memory grow with the square of a key's parts."""
    pattern = rf"[\n\[{{,](?:[ \t]*+{_NAME}[ \t]*+\.){{{max_parts}}}"
    return text.count(".") >= max_parts and re.search(pattern, "\n" + text) is not None


def load_toml(content: bytes) -> dict[str, Any]:
    """Raises ValueError."""
    text = content.decode("utf-8-sig")
    try:
        if not has_long_key(text, _MAX_KEY_PARTS):
            return tomllib.loads(text)
    except RecursionError:
        pass
    raise ValueError("it is nested too deeply")

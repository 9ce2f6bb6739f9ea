"""TOML from a stranger."""

import re
import tomllib
from typing import Any

_NAME = r"""(?:[A-Za-z0-9_-]++|'[^'\n]*+'|"(?:\\.|[^\\"\n])*+")"""
# tomllib's time and memory grow with the square of the parts in a dotted key.
_LONG_KEY = r"[\n\[{,](?:[ \t]*+" + _NAME + r"[ \t]*+\.){32}"


def load_toml(content: bytes) -> dict[str, Any]:
    """Raises ValueError."""
    text = content.decode("utf-8-sig")
    try:
        if text.count(".") < 32 or not re.search(_LONG_KEY, "\n" + text):
            return tomllib.loads(text)
    except RecursionError:
        pass
    raise ValueError("it is nested too deeply")

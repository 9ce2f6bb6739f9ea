"""What the environment says about a local model's engine."""

import os

from msgspec import Struct

from mobpack_runtime.errors import InputError

_CONTEXT_TOKENS = 16_384  # with which the default model takes about 5 GB


class EngineSettings(Struct, frozen=True, kw_only=True):
    context_tokens: int
    threads: int | None

    @classmethod
    def from_environment(cls) -> "EngineSettings":
        """Raises InputError."""
        return cls(
            context_tokens=count_in_variable("MOBPACK_LOCAL_CONTEXT") or _CONTEXT_TOKENS,
            threads=count_in_variable("MOBPACK_LOCAL_THREADS"),
        )


def count_in_variable(variable: str) -> int | None:
    """Raises InputError."""
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InputError(f"{variable} must be a whole number above 0, not {text!r}")
    return int(text)

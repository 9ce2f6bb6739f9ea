"""The base error, and the two kinds that every package raises."""

from collections.abc import Callable
from functools import cached_property

# Each words a remedy for Python's tracebacks, or gives "". The package that owns the API adds one.
ADVISERS: list[Callable[["MobpackError"], str]] = []


class MobpackError(Exception):
    """Something that the caller can act on.

    `code` is a stable name for programs, and `facts` are JSON values from which an interface can
    word a remedy of its own. The message names no command-line flag. Where one code covers
    several problems, the fact `case` tells them apart.
    """

    code = "error"
    exit_status = 1

    def __init__(self, message: str, *, code: str | None = None, **facts: object) -> None:
        super().__init__(message)
        self.facts = facts
        if code is not None:
            self.code = code

    @cached_property
    def __notes__(self) -> list[str]:  # type: ignore[override]
        """Worded only when a traceback is shown, so that no other interface sees them."""
        return [remedy for advise in ADVISERS if (remedy := advise(self))]


class InputError(MobpackError):
    """Bad usage or input."""

    code = "invalid_input"
    exit_status = 2


class RefusedError(MobpackError):
    """Refused by an integrity, trust or grant check."""

    code = "refused"
    exit_status = 3

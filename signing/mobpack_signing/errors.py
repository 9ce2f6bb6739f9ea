"""The base error, and the two kinds that every package raises."""


class MobpackError(Exception):
    """Something that the caller can act on.

    `code` is a stable name for programs, and `facts` are JSON values from which an interface can
    word a remedy of its own. The message names no command-line flag.
    """

    code = "error"
    exit_status = 1

    def __init__(self, message: str, *, code: str | None = None, **facts: object) -> None:
        super().__init__(message)
        self.facts = facts
        if code is not None:
            self.code = code


class InputError(MobpackError):
    """Bad usage or input."""

    code = "invalid_input"
    exit_status = 2


class RefusedError(MobpackError):
    """Refused by an integrity, trust or grant check."""

    code = "refused"
    exit_status = 3

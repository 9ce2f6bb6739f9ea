"""What the sandbox has told the operator, which the errors that quote it need not repeat."""

import logging

_grants: dict[str, str | None] = {}  # by the denial's text


def notice_denials() -> None:
    logging.getLogger("mobpack").addFilter(_notice)


def _notice(record: logging.LogRecord) -> bool:
    if hasattr(record, "grant"):
        _grants[record.getMessage()] = record.grant
    return True


def without_denials(text: str) -> str:
    for denial in list(_grants):  # a copy, as a proxy's thread may add one
        text = text.replace(f"\n{denial}", "")
    return text


def grants_for(error: str) -> list[str]:
    """They come from the sandbox and not from the error, whose text a pack can choose."""
    return sorted({grant for denial, grant in list(_grants.items()) if grant and denial in error})

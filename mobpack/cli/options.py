"""Options that several commands share."""

import functools
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

_SPAN = re.compile(r"(\d{1,5}) ?([shdw])")
_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}

# Text that is usually a path: the shell completes it as one, and the command checks it.
PATH = click.Path(readable=False)
LOCAL_PATH = click.Path(readable=False, path_type=Path)

url_option = click.option(
    "--url", metavar="URL", help="A server on another machine, with its token in MOBPACK_TOKEN."
)


def trust_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --key, --trust-policy and --threshold, passed on as one `trust: TrustPolicy`."""

    @click.option(
        "--key",
        "trusted_keys",
        multiple=True,
        metavar="KEY.pub",
        type=PATH,
        help="Trust this public key for this call. Repeatable.",
    )
    @click.option(
        "--trust-policy",
        type=click.Choice(["strict", "permissive"]),
        default="strict",
        show_default=True,
        help="Permissive accepts an unsigned or unknown pack, with a warning.",
    )
    @click.option(
        "--threshold",
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="Demand signatures by N different trusted keys.",
    )
    @functools.wraps(command)
    def with_trust(
        *args: Any, trusted_keys: tuple[str, ...], trust_policy: str, threshold: int, **kwargs: Any
    ) -> Any:
        from mobpack.packs import trust

        policy = trust.trust_policy(trusted_keys, trust_policy, threshold)
        return command(*args, trust=policy, **kwargs)

    return with_trust


def parse_time(text: str) -> datetime:
    """A date or time in ISO 8601, in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time like 2030-01-31 or 2030-01-31T12:00Z") from None


def parse_span(text: str) -> timedelta:
    if span := _SPAN.fullmatch(text):
        return timedelta(**{_UNITS[span[2]]: int(span[1])})
    raise ValueError(f"{text!r} is not a span like 12h, 30d or 4w")


def parse_expiry(text: str) -> datetime:
    if _SPAN.fullmatch(text):
        return datetime.now(UTC) + parse_span(text)
    try:
        return parse_time(text)
    except ValueError as error:
        raise ValueError(f"{error}, nor a span like 12h, 90d or 4w") from None


def signature_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --signer and --expires."""
    signer = click.option(
        "--signer", metavar="ID", help="The name in the signature. Default: the key file's."
    )
    expires = click.option(
        "--expires",
        type=parse_expiry,
        metavar="WHEN",
        help="When the signature stops counting: 90d, 12h or 2030-01-31.",
    )
    return signer(expires(command))


def ask_passphrase() -> str:
    """Empty when there is no terminal to ask on."""
    if not (sys.stdin and sys.stdin.isatty()):
        return ""
    return str(click.prompt("Passphrase", hide_input=True, err=True))

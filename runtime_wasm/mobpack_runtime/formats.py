"""The string formats of JSON Schema.

Those of `jsonschema` depend on which other packages happen to be installed, so a page and a
terminal would disagree, and its `email` takes any text with an `@`.
"""

import re
from collections.abc import Callable
from datetime import date, timedelta
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_TIME = re.compile(
    r"(?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d):(?P<second>[0-5]\d|60)(\.\d+)?"
    r"([Zz]|(?P<sign>[+-])(?P<hours_ahead>[01]\d|2[0-3]):(?P<minutes_ahead>[0-5]\d))",
    re.ASCII,
)
_DURATION = re.compile(
    r"P\d+W|P(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?", re.ASCII
)
_LABEL = re.compile(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)")
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_MAILBOX = re.compile(rf'{_ATOM}(\.{_ATOM})*+|"([ !#-\[\]-~]|\\[ -~])*+"')
_PLAIN = r"[A-Za-z0-9._~!$&'()*+,;=-]|%[0-9A-Fa-f]{2}"  # what any part of a URI may hold
_URI_REFERENCE = re.compile(
    r"((?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):|(?![^/?#]*:))"
    rf"(//((?:{_PLAIN}|:)*+@)?(\[(?P<address>[^\]]*)\]|(?:{_PLAIN})*+)(:[0-9]*)?(?![^/?#])|(?!//))"
    rf"(?:{_PLAIN}|[:@/?])*+(#(?:{_PLAIN}|[:@/?])*+)?"
)
_UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_POINTER = re.compile(r"(?:/(?:[^~]|~[01])*+)?")
_RELATIVE_POINTER = re.compile(rf"(0|[1-9][0-9]*)(#|{_POINTER.pattern})")
_BEYOND_ASCII = re.compile(r"[^\x00-\x9f\s]")

_MINUTES_A_DAY = 24 * 60
_LONGEST_HOSTNAME = 253

Check = Callable[[str], object]


class Format(NamedTuple):
    check: Check  # gives a false value, or raises ValueError, for a text that does not fit
    example: Callable[[int], str]  # another for each number from 0


def _is_date(text: str) -> object:
    return _DATE.fullmatch(text) and date.fromisoformat(text)


def _is_time(text: str) -> bool:
    time = _TIME.fullmatch(text)
    if time is None or time["second"] != "60":
        return time is not None
    # A leap second comes only in the last minute of a day in UTC.
    minute = int(time["hour"]) * 60 + int(time["minute"])
    offset = int(time["hours_ahead"] or 0) * 60 + int(time["minutes_ahead"] or 0)
    minute += offset if time["sign"] == "-" else -offset
    return minute % _MINUTES_A_DAY == _MINUTES_A_DAY - 1


def _is_date_time(text: str) -> object:
    day, _, time = text.upper().partition("T")
    return _is_date(day) and _is_time(time)


def _is_hostname(text: str) -> bool:
    return len(text) <= _LONGEST_HOSTNAME and all(map(_LABEL.fullmatch, text.split(".")))


def _is_ipv6(text: str) -> object:
    return "%" not in text and IPv6Address(text)


def _is_email(text: str) -> object:
    mailbox, _, domain = text.rpartition("@")
    if not _MAILBOX.fullmatch(mailbox):
        return False
    if domain.startswith("[IPv6:") and domain.endswith("]"):
        return _is_ipv6(domain[6:-1])
    if domain.startswith("[") and domain.endswith("]"):
        return IPv4Address(domain[1:-1])
    return _is_hostname(domain)


def _uri_reference(text: str) -> re.Match[str] | None:
    uri = _URI_REFERENCE.fullmatch(text)
    return uri if uri and (uri["address"] is None or _is_ipv6(uri["address"])) else None


def _is_uri(text: str) -> object:
    uri = _uri_reference(text)
    return uri and uri["scheme"]


def _international(check: Check) -> Check:
    """Lets a character beyond ASCII stand wherever a digit may."""
    return lambda text: check(_BEYOND_ASCII.sub("0", text))


def _day(number: int) -> str:
    return str(date(2000, 1, 1) + timedelta(days=number))


def _clock(number: int) -> str:
    return f"{number // 3600 % 24:02}:{number // 60 % 60:02}:{number % 60:02}Z"


def _mailbox(number: int) -> str:
    return f"rehearsal{number or ''}@example.com"


def _host(number: int) -> str:
    return f"host{number}.example.com" if number else "example.com"


def _link(number: int) -> str:
    return f"https://example.com/rehearsal{number or ''}"


FORMATS = {
    "date-time": Format(_is_date_time, lambda number: f"{_day(number)}T00:00:00Z"),
    "date": Format(_is_date, _day),
    "time": Format(_is_time, _clock),
    "duration": Format(_DURATION.fullmatch, lambda number: f"P{number + 1}D"),
    "email": Format(_is_email, _mailbox),
    "idn-email": Format(_international(_is_email), _mailbox),
    "hostname": Format(_is_hostname, _host),
    "idn-hostname": Format(_international(_is_hostname), _host),
    "ipv4": Format(IPv4Address, lambda number: str(IPv4Address("192.0.2.1") + number)),
    "ipv6": Format(_is_ipv6, lambda number: str(IPv6Address("2001:db8::1") + number)),
    "uri": Format(_is_uri, _link),
    "uri-reference": Format(_uri_reference, _link),
    "iri": Format(_international(_is_uri), _link),
    "iri-reference": Format(_international(_uri_reference), _link),
    "uuid": Format(_UUID.fullmatch, lambda number: f"00000000-0000-4000-8000-{number:012x}"),
    "json-pointer": Format(_POINTER.fullmatch, lambda number: f"/items/{number}"),
    "relative-json-pointer": Format(_RELATIVE_POINTER.fullmatch, lambda number: f"{number}/name"),
}


def has_format(name: str, value: object) -> bool:
    """A format says nothing of a value that is not a string."""
    try:
        return not isinstance(value, str) or bool(FORMATS[name].check(value))
    except ValueError:
        return False

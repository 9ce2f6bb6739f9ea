"""The credentials in environment variables, which stay out of a file meant to be committed."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from mobpack_runtime.providers.keys import SHORTEST_KEY

_SHORTEST_BARE_PASSWORD = 6
_SHORTEST_TOKEN_AS_USER = 20

_KEY_NAME = re.compile(r"(KEY|TOKEN|SECRET|WEBHOOK|WEBHOOK_URL)$", re.IGNORECASE)
_PASSWORD_NAME = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD)$", re.IGNORECASE)

_VALUE = r"""(?:'([^']+)'|"([^"]+)"|\{([^}]+)\}|([^\s;&'"]+))"""
_ASSIGNED_PASSWORD = rf"""(?i)(?:password|passwd|\bpass|pwd)(?:\s*=|["']\s*:)\s*{_VALUE}"""

# In each pattern, the last group that matches is the credential.
_PASSWORDS = (
    r"(?<=://)[^\s:/@]*:([^\s/?#]+)@",
    r"(?<=://)[^\s:/@]*:(?!\d+[/?#,])([^\s@]+)@",  # with a `/`, `?` or `#` left unencoded
    r"^(?!mailto:)[\w.-]+:([^\s/]+)@",  # a URL without its scheme, as Go's drivers take
    r"(?<=:)\w+/([^\s/@]+)@(?=(?://)?[\w.-]+[:/])",  # Oracle's
    _ASSIGNED_PASSWORD,
    r"""(?i)(?:password|pwd)=([^;&='"{]+)(?=;|$)""",  # between semicolons it may hold spaces
)
_KEYS = (
    rf"://([^\s:/@]{{{_SHORTEST_TOKEN_AS_USER},}})(?::[^\s/@]*)?@",
    rf"""(?i)(?:key|token|secret|sig|signature)(?:\s*=|["']\s*:)\s*{_VALUE}""",
)


def environment_secrets() -> list[str]:
    return secrets_in(os.environ)


def secrets_in(variables: Mapping[str, str]) -> list[str]:
    """Each in every spelling that a prompt or a result may give it.

    The longest come first, because one may hold another.
    """
    found = {secret for name, value in variables.items() for secret in _secrets_of(name, value)}
    for ensure_ascii in True, False:  # a tool's result is often JSON text
        found |= {json.dumps(secret, ensure_ascii=ensure_ascii)[1:-1] for secret in found}
    return sorted(found, key=lambda secret: (-len(secret), secret))


def _secrets_of(name: str, value: str) -> Iterator[str]:
    whole = value.strip().strip("\"'")
    if _KEY_NAME.search(name) and len(whole) >= SHORTEST_KEY:
        yield whole
    if _PASSWORD_NAME.search(name) and _is_distinctive(whole):
        yield whole
    for key, _ in _matches(_KEYS, value):
        if len(key) >= SHORTEST_KEY:
            yield from (key, unquote(key))
    for password, surroundings in _matches(_PASSWORDS, value):
        if not _is_distinctive(password):
            yield surroundings
        yield from filter(_is_distinctive, (password, unquote(password)))


def _matches(patterns: tuple[str, ...], value: str) -> Iterator[tuple[str, str]]:
    """Each credential, with all the text that its pattern matched."""
    for pattern in patterns:
        for match in re.finditer(pattern, value):
            yield match[match.lastindex or 0], match[0]


def _is_distinctive(password: str) -> bool:
    """To take a password such as `postgres` out of every sentence would spoil the recording."""
    if len(password) >= SHORTEST_KEY:
        return True
    is_plain_word = password.isalpha() and password.islower()
    return len(password) >= _SHORTEST_BARE_PASSWORD and not is_plain_word

"""Hiding a key that a server echoes."""

import re
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

HIDDEN = "[key hidden]"
# Local servers are given keys like "ollama", and a reply may well use such a word.
SHORTEST_KEY = 12


def secrets_of(key: str, base_url: str) -> list[str]:
    """What a server must not be able to show: the key, and any that its URL holds."""
    url = urlsplit(base_url)
    in_query = [value for _, value in parse_qsl(url.query) if len(value) >= SHORTEST_KEY]
    return list(filter(None, [key, url.query, *in_query, unquote(url.password or "")]))


def hide(text: str, secret: str) -> str:
    """For errors, which lose even a short secret where it stands as a word."""
    return _spellings(secret).sub(HIDDEN, text) if secret else text


@lru_cache(maxsize=32)
def _spellings(secret: str) -> re.Pattern[str]:
    pattern = "".join(map(_spellings_of_character, secret))
    return re.compile(pattern if len(secret) >= SHORTEST_KEY else rf"(?<!\w){pattern}(?!\w)")


def _spellings_of_character(character: str) -> str:
    """As it is, and as a URL, HTML, JSON or JSON within JSON may escape it."""
    if character.isalnum():
        return character
    code = ord(character)
    in_json = rf"\\{{0,3}}{re.escape(character)}|\\{{1,2}}u{code:04x}"
    return rf"(?i:{in_json}|%{code:02x}|&#{code};|&#x{code:x};)"

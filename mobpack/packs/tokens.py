"""Finds what is plainly a provider's token, by its prefix and length. Nothing is sent anywhere."""

import re
import string
from collections.abc import Iterator
from functools import cache

from mobpack.packs.keys import without_utf16

MARK = "mobpack:no-secret"

# Other scanners' marks count too, so that a line needs only one.
_MARKS = (MARK.encode(), b"gitleaks:allow", b"pragma: allowlist secret")
_SETTINGS = (".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties")
_PROMPTS_AND_SCRIPTS = (".md", ".txt", ".json", ".py", ".sh", ".js", ".ts")

# Each starts with a literal, which `re` finds quickly.
_SHAPES = {
    "Anthropic": rb"sk-ant-[a-z]+\d\d-[\w-]{40,}",
    "OpenAI": rb"sk-(?:proj|svcacct|admin)-[\w-]{40,}",
    "OpenRouter": rb"sk-or-v1-[0-9a-f]{64}",
    "OpenAI-style": rb"sk-[A-Za-z0-9]{32,}",
    "Google": rb"AIza[\w-]{35}(?![\w+/-])",
    "Groq": rb"gsk_[A-Za-z0-9]{48,}",
    "xAI": rb"xai-[A-Za-z0-9]{64,}",
    "Perplexity": rb"pplx-[A-Za-z0-9]{48,}",
    "Hugging Face": rb"hf_[A-Za-z0-9]{34,}",
    "GitHub": rb"g(?:h[oprsu]_[A-Za-z0-9]{36,}|ithub_pat_\w{80,})",
    "GitLab": rb"glpat-[\w-]{20,}",
    "AWS": rb"A[KS]IA[A-Z0-9]{16}(?![\w+/])",
    "Slack": rb"xox[abprs]-\d{8,}-[A-Za-z0-9-]{20,}",
    "Stripe": rb"sk_live_[A-Za-z0-9]{24,}",
    "npm": rb"npm_[A-Za-z0-9]{36,}",
    "PyPI": rb"pypi-AgE[\w-]{50,}",
}
_PLACEHOLDER = rb"(?i)x{8}|example|your[-_]"
# A token starts a word, or follows an escape such as `\n` or `%20`.
_WORD_GOES_ON = rb"(?<!\\)(?<!%[0-9A-F])[A-Za-z0-9]\Z"

_TOKEN_BYTES = f"{string.ascii_letters}{string.digits}_-".encode()
_TOKEN_BYTES_AS_ONES = bytes(byte in _TOKEN_BYTES for byte in range(256))
_SHORTEST_TOKEN = b"\1" * 20


def may_be_prompt_or_setting(path: str) -> bool:
    """Of a file that the team does not name. Most of `assets/` is data, and there may be much."""
    name = path.lower()
    if name.endswith(_SETTINGS):
        return True
    return not path.startswith("assets/") and name.endswith(_PROMPTS_AND_SCRIPTS)


def token_problems(path: str, content: bytes) -> Iterator[str]:
    """One for each line that holds a token and has no mark. None quotes the token."""
    content = without_utf16(content)
    if _provider_in(b" ".join(_long_words(content))) is None:
        return
    for number, line in enumerate(content.split(b"\n"), start=1):
        if (provider := _provider_in(line)) and not any(mark in line for mark in _MARKS):
            yield (
                f"{path}:{number}: holds a token ({provider}), which anyone with the pack could "
                f"read. Take it out, or write {MARK} on that line if it is no secret."
            )


def _long_words(content: bytes) -> Iterator[bytes]:
    """Where a token could be, each with the byte before it. This is faster than the searches."""
    ones = content.translate(_TOKEN_BYTES_AS_ONES) + b"\0"
    end = 0
    while (start := ones.find(_SHORTEST_TOKEN, end)) >= 0:
        end = ones.index(0, start)
        yield content[max(start - 1, 0) : end]


def _provider_in(text: bytes) -> str | None:
    if len(text) < len(_SHORTEST_TOKEN):
        return None
    for provider, shape in _shapes().items():
        for found in shape.finditer(text):
            before = text[max(found.start() - 3, 0) : found.start()]
            if not (re.search(_WORD_GOES_ON, before) or re.search(_PLACEHOLDER, found[0])):
                return provider
    return None


@cache
def _shapes() -> dict[str, re.Pattern[bytes]]:
    return {provider: re.compile(shape) for provider, shape in _SHAPES.items()}

"""Quoting the words of a command that we suggest, for the shell in which it will be typed."""

import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Literal

Shell = Literal["posix", "cmd", "powershell", "pwsh"]

_SHELLS: dict[str, Shell] = {
    "cmd.exe": "cmd",
    "powershell.exe": "powershell",
    "pwsh.exe": "pwsh",
    "bash.exe": "posix",
    "sh.exe": "posix",
    "zsh.exe": "posix",
}
_PLAIN_EVERYWHERE = re.compile(r"[\w+=:./-]+", re.ASCII)
_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+")


def quote(word: str) -> str:
    if _PLAIN_EVERYWHERE.fullmatch(word):
        return word
    return quote_for(_users_shell() if sys.platform == "win32" else "posix", word)


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def quote_for(shell: Shell, word: str) -> str:
    if shell == "posix":
        return shlex.quote(word)
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "cmd":
        return _for_cmd(word)
    if shell == "powershell":  # which, unlike its successor, hands a program `"` as it is
        word = re.sub(r'(\\*)"', r'\1\1\\"', word)
        if re.search(r"\s", word):
            word = re.sub(r"(\\+)\Z", r"\1\1", word)
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def _for_cmd(word: str) -> str:
    """Quoted both for cmd.exe and for the program, which splits its own command line."""
    word = re.sub(r"[\r\n]", " ", word)  # nothing keeps a line break from ending the command
    word = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    # %NAME% and !NAME! are expanded even in quotes, but no variable has quotes in its name.
    word = re.sub(r"(?<=[%!])[\w=]+", r'"\g<0>"', word)
    return f'"{word}"'


@cache
def _users_shell() -> Shell:
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if shell := _SHELLS.get(process.name().lower()):
                return shell
    return "cmd"

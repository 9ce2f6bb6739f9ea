"""JSON Schema's patterns are ECMAScript's, with the flag `u`. This rewrites one for `re`.

No library with an ECMAScript engine has a wheel for Pyodide, and both sides must judge alike.
"""

import re
from functools import lru_cache

from mobpack_runtime.code_points import SPACES, Ranges, complement, each_of, span, with_property

_ESCAPE = (
    r"\\(?:[pP]\{[^}]*\}|k<[^>]*>|u\{\w+\}|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u\w{4}|x\w\w"
    r"|c[A-Za-z]|\d+|.)"
)
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^]\\])*+\]|\(\?(?:<?[=!]|i?:|<[\w$]+>)?|\{{,|.", re.DOTALL
)
_CLASS_PART = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_SETS = {
    "d": [span("0", "9")],
    "w": [span("a", "z"), span("0", "9"), span("A", "Z"), *each_of("_")],
    "s": [*SPACES, *each_of("\ufeff")],
}
_CONTROLS = {"b": "\b", "t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "0": "\0"}
_REWRITTEN = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?!(?a:\b))",
}


class _NotEcmaScript(Exception):
    pass


class PythonPattern(str):
    """Its text is for `re`. In a message, and as a key that a `$ref` names, it is as written."""

    written: str

    def __repr__(self) -> str:
        return repr(self.written)

    def __hash__(self) -> int:
        return hash(self.written)

    def __eq__(self, other: object) -> bool:
        return self.written == (other.written if isinstance(other, PythonPattern) else other)


@lru_cache(maxsize=256)
def python_pattern(written: str) -> PythonPattern:
    """One in Python's own syntax, such as `(?i)` or `\\Z`, stays as it is. Raises ValueError."""
    try:
        text = _translate(written)
    except _NotEcmaScript:
        text = written
    pattern = PythonPattern(text)
    pattern.written = written
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(error.msg) from None
    except OverflowError as error:
        raise ValueError(str(error)) from None
    return pattern


def _translate(written: str) -> str:
    pieces = []
    groups = 0
    numbers: dict[str, int] = {}  # by name
    tokens: list[str] = _TOKEN.findall(written)
    if "]" in tokens and {"[]", "[^]"}.intersection(tokens):  # as in Python's []a]
        raise _NotEcmaScript
    for token in tokens:
        if token in ("(?", "{,"):
            raise _NotEcmaScript
        if token in _REWRITTEN:
            pieces.append(_REWRITTEN[token])
        elif token == "(" or (token.startswith("(?<") and token.endswith(">")):
            groups += 1
            numbers[token[3:-1]] = groups
            pieces.append("(")
        elif reference := re.fullmatch(r"\\(?:k<(.+)>|([1-9][0-9]?))", token):
            number = reference[2] or numbers.get(reference[1])
            if number is None:
                raise ValueError(f"no group before {token} has that name")
            pieces.append(rf"(?({number})\{number})")  # a group that took no part matches nothing
        elif token.startswith("[") and token != "[":
            pieces.append(_spell(_class(token[1:-1])))
        elif token.startswith("\\") and token != "\\":
            pieces.append(_spell(_characters(token)))
        else:
            pieces.append(token)
    return "".join(pieces)


def _class(inside: str) -> Ranges:
    ranges: Ranges = []
    for first, last in _CLASS_PART.findall(inside.removeprefix("^")):
        if not last:
            ranges += _characters(first)
        elif _is_set(first) or _is_set(last):  # as in [\w-.]
            ranges += [*_characters(first), *each_of("-"), *_characters(last)]
        elif between := span(_character(first), _character(last)):
            ranges.append(between)
        else:
            raise ValueError(f"the range {first}-{last} runs backwards")
    return complement(ranges) if inside.startswith("^") else ranges


def _is_set(token: str) -> bool:
    return token[1:].lower() in _SETS or token[1:3].lower() == "p{"


def _characters(token: str) -> Ranges:
    if not _is_set(token):
        return each_of(_character(token))
    ranges = _SETS.get(token[1].lower()) or with_property(token[3:-1])
    return complement(ranges) if token[1].isupper() else ranges


def _character(token: str) -> str:
    code = token[1:]
    if not code:
        return token
    if code in _CONTROLS:
        return _CONTROLS[code]
    if len(code) == 1 and not (code.isascii() and code.isalnum()):
        return code
    if len(code) == 2 and code[0] == "c":
        return chr(ord(code[1]) % 32)
    if re.fullmatch(r"[ux][0-9a-fA-F]+|u\{0*[0-9a-fA-F]{1,6}\}", code):
        return chr(int(code[1:].strip("{}"), 16))
    if "\\u" in code:  # a pair of surrogates
        return bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be")
    raise _NotEcmaScript


def _spell(ranges: Ranges) -> str:
    """`re` compiles a class in time that grows with its size, so a huge one is negated."""
    if not ranges:
        return r"[^\s\S]"
    others = complement(ranges)
    if not others:
        return r"[\s\S]"
    is_negated = sum(map(len, others)) < sum(map(len, ranges))
    listed = others if is_negated else ranges
    inside = "".join(rf"\U{each[0]:08x}-\U{each[-1]:08x}" for each in listed)
    return f"[^{inside}]" if is_negated else f"[{inside}]"

"""Sets of characters as ranges, and those that `\\p{...}` names."""

import sys
import unicodedata
from functools import cache
from itertools import groupby

Ranges = list[range]

_LONG_NAMES = """
Letter:L Cased_Letter:LC Uppercase_Letter:Lu Lowercase_Letter:Ll Titlecase_Letter:Lt
Modifier_Letter:Lm Other_Letter:Lo Mark:M Combining_Mark:M Nonspacing_Mark:Mn Spacing_Mark:Mc
Enclosing_Mark:Me Number:N Decimal_Number:Nd digit:Nd Letter_Number:Nl Other_Number:No
Punctuation:P punct:P Connector_Punctuation:Pc Dash_Punctuation:Pd Open_Punctuation:Ps
Close_Punctuation:Pe Initial_Punctuation:Pi Final_Punctuation:Pf Other_Punctuation:Po Symbol:S
Math_Symbol:Sm Currency_Symbol:Sc Modifier_Symbol:Sk Other_Symbol:So Separator:Z
Space_Separator:Zs Line_Separator:Zl Paragraph_Separator:Zp Other:C Control:Cc cntrl:Cc Format:Cf
Surrogate:Cs Private_Use:Co Unassigned:Cn
"""
_CATEGORIES = dict(entry.split(":") for entry in _LONG_NAMES.split())


def span(first: str, last: str) -> range:
    return range(ord(first), ord(last) + 1)


def each_of(characters: str) -> Ranges:
    return [span(character, character) for character in characters]


def complement(ranges: Ranges) -> Ranges:
    gaps = []
    start = 0
    for each in sorted(ranges, key=lambda each: each.start):
        gaps.append(range(start, each.start))
        start = max(start, each.stop)
    gaps.append(range(start, sys.maxunicode + 1))
    return [gap for gap in gaps if gap]


SPACES = [
    *each_of(" \xa0\u1680\u2028\u2029\u202f\u205f\u3000"),
    span("\t", "\r"),
    span("\u2000", "\u200a"),
]
_PROPERTIES = {
    "Any": complement([]),
    "ASCII": [range(128)],
    "ASCII_Hex_Digit": [span("0", "9"), span("a", "f"), span("A", "F")],
    "White_Space": [*SPACES, *each_of("\x85")],
}


def with_property(name: str) -> Ranges:
    """Raises ValueError for one that Python has no table of, such as a script."""
    if name in _PROPERTIES:
        return _PROPERTIES[name]
    category = name.removeprefix("General_Category=").removeprefix("gc=")
    category = _CATEGORIES.get(category, category)
    if category not in _CATEGORIES.values():
        raise ValueError(f"\\p{{{name}}} is no general category; list its characters in [...]")
    wanted = ("Lu", "Ll", "Lt") if category == "LC" else category
    return [each for found, each in _runs() if found.startswith(wanted)]


@cache
def _runs() -> list[tuple[str, range]]:
    """All characters, as runs of one general category."""
    runs = []
    start = 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        stop = start + sum(1 for _ in run)
        runs.append((category, range(start, stop)))
        start = stop
    return runs

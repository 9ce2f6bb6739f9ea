"""Our reading of patterns, against a real ECMAScript engine and on Pyodide."""

import json
import random
import re
import subprocess

from e2e.pyodide_node import run_pytest
from mobpack_runtime.patterns import python_pattern

PIECES = [
    *[
        r"a",
        r"b",
        r"é",
        r".",
        r"^",
        r"$",
        r"|",
        r"*",
        r"+",
        r"?",
        r"{2}",
        r"(",
        r")",
        r"(a)",
        r"(?:",
        r"(?=",
        r"(?!",
        r"[",
        r"[^",
        r"]",
        r"-",
        r"\d",
        r"\D",
        r"\w",
        r"\W",
        r"\s",
        r"\S",
        r"\b",
        r"\B",
    ]
]
PIECES += [
    r"\p{L}",
    r"\P{Lu}",
    r"\n",
    r"\.",
    r"\u00e9",
    r"\x61",
    r"(?<n>b)?\k<n>",
    r"[^\W\d]",
    r"[\S-]",
    r"[]",
    r"[^]",
]
TEXTS = [
    "",
    "a",
    "b",
    "ab",
    "aa",
    "bb",
    "é",
    "É",
    "1",
    "٤",
    " ",
    "a\n",
    "\r",
    "-",
    ".",
    "a b",
    "éa",
]
JUDGE = """
const [patterns, texts] = JSON.parse(require("fs").readFileSync(0, "utf8"));
const judge = (pattern) => {
  try { return texts.map((text) => new RegExp(pattern, "u").test(text)); } catch { return null; }
};
console.log(JSON.stringify(patterns.map(judge)));
"""


def test_random_patterns_match_what_they_do_in_node():
    chance = random.Random(1)
    patterns = ["".join(chance.choices(PIECES, k=chance.randint(1, 6))) for _ in range(2_000)]
    job = json.dumps([patterns, TEXTS]).encode()
    done = subprocess.run(["node", "-e", JUDGE], input=job, capture_output=True, check=True)
    valid = {p: found for p, found in zip(patterns, json.loads(done.stdout), strict=True) if found}
    assert len(valid) > 500
    for pattern, found in valid.items():
        assert [bool(re.search(python_pattern(pattern), text)) for text in TEXTS] == found, pattern


def test_patterns_are_judged_the_same_on_pyodide():
    outcome = run_pytest("tests/team/test_patterns.py")
    assert outcome.status == 0 and outcome.passed, outcome.output

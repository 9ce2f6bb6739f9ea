"""Our reading of patterns, against a real ECMAScript engine."""

import json
import random
import re
import subprocess

from mobpack_runtime.patterns import python_pattern

WORDS = r"""
a b é . ^ $ | * + ? {2} ( ) (a) (?: (?= (?! [ [^ ] - \d \D \w \W \s \S \b \B
\p{L} \P{Lu} \n \. \u00e9 \x61 (?<n>b)?\k<n> [^\W\d] [\S-] [] [^]
"""
PIECES = WORDS.split()
TEXTS = ["", *"abéÉ1٤ \r-.", "ab", "aa", "bb", "a\n", "a b", "éa"]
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

"""Patterns in a JSON Schema mean what they do in ECMAScript. This also runs on Pyodide."""

import json

import pytest

from mobpack_runtime.errors import InputError
from mobpack_runtime.offline.schema_samples import example_json
from mobpack_runtime.schemas import check_schema, schema_errors

# A pattern, a text that fits it, and one that does not.
CASES = [
    (r"^\p{L}+$", "Ζωή東", "a1"),
    (r"^[\p{Lu}\p{gc=Nd}_-]+$", "É٣_-", "é"),
    (r"^[^\P{Letter}a]$", "é", "a"),
    (r"^\p{ASCII}\p{White_Space}$", "a\u2003", "é "),
    (r"^\d+$", "42", "٤٢"),
    (r"^[\D]$", "٤", "4"),
    (r"^\w+$", "a_1", "é"),
    (r"\bb", "éb", "ab"),
    (r"^\s$", "\ufeff", "\x1c"),
    (r"^a$", "a", "a\n"),
    (r"^.$", "😀", "\r"),
    (r"^[$.]\$$", ".$", "a$"),
    (r"^(?<$q>['x])a\k<$q>$", "'a'", "'ax"),
    (r"^(a)?\1b$", "b", "ab"),
    (r"^[^]$|[]", "\n", "ab"),
    (r"^\u{1F600}\uD83D\uDE00\cJ\0$", "😀😀\n\0", "u"),
    (r"^[\w-.]+$", "a-.", "/"),
    (r"^[[&&~~\b]+$", "[&~\b", "b"),
    (r"(?<!a)b{2}(?=c)", "bbc", "abbc"),
    # Those that only Python takes mean what they do there.
    (r"(?i)^(?P<x>a)\Z", "A", "b"),
    (r"^[]a]{,2}$", "]a", "b"),
]


@pytest.mark.parametrize(("pattern", "fits", "misses"), CASES)
def test_a_pattern_means_the_same_in_every_keyword(pattern, fits, misses):
    assert schema_errors({"pattern": pattern}, fits) == []
    assert schema_errors({"pattern": pattern}, misses) == [f"{misses!r} does not match {pattern!r}"]
    for rest in "additionalProperties", "unevaluatedProperties":
        schema = {"patternProperties": {pattern: {"type": "integer"}}, rest: False}
        assert schema_errors(schema, {fits: 1}) == []
        assert schema_errors(schema, {fits: "1"}) and schema_errors(schema, {misses: 1})


def test_a_pattern_is_found_wherever_a_reference_leads_and_nowhere_else():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {
            "a": {"$ref": "#/components/a"},
            "b": {"$ref": "#/patternProperties/^x$"},
            "c": {"$ref": "#"},
            "pattern": {"const": {"pattern": "$"}},
        },
        "patternProperties": {"^x$": {"pattern": r"^\d$"}},
        "components": {"a": {"pattern": r"^\p{L}$"}},
    }
    assert schema_errors(schema, {"a": "é", "b": "1", "pattern": {"pattern": "$"}}) == []
    assert len(schema_errors(schema, {"a": "1", "b": "٤", "c": {"x": "1\n"}})) == 3


@pytest.mark.parametrize("pattern", ["(", "[z-a]", "a\\", r"\p{Script=Greek}", "a{99999999999}"])
def test_a_pattern_that_cannot_be_checked_is_named(pattern):
    with pytest.raises(InputError) as caught:
        check_schema({"items": {"pattern": pattern}})
    assert caught.value.code == "invalid_schema" and repr(pattern) in str(caught.value)


def test_a_rehearsal_finds_a_value():
    schema = {"type": "string", "pattern": r"^(?<x>\p{Lu}{2})-\d{3}$"}
    assert json.loads(example_json(json.dumps(schema).encode(), "notice")) == "AA-000"

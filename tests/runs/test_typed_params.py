import json
import random

import pytest

from mobpack_runtime.runs.typed_params import typed_params
from mobpack_runtime.schemas import schema_errors

PIECES = [*'01-.e"[]{}, é\\', "10", "true", "null"]


def texts(seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randrange(5))) for _ in range(300)]


def taking(kind, by_reference):
    if by_reference:
        return {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"type": kind}}}
    return {"properties": {"a": {"type": kind}}}


@pytest.mark.parametrize("by_reference", [False, True])
def test_a_string_is_what_was_typed_unless_that_was_in_quotes(by_reference):
    for text in texts(1):
        value = typed_params(taking("string", by_reference), {"a": text})["a"]
        assert isinstance(value, str)
        assert value == text or value == json.loads(text)


@pytest.mark.parametrize("by_reference", [False, True])
@pytest.mark.parametrize("kind", ["number", "integer", "boolean", "null", "array", "object"])
def test_json_of_the_declared_type_is_read_and_the_rest_stays_text(kind, by_reference):
    schema = taking(kind, by_reference)
    for text in [*texts(2), "3.10", "1e1", "[]", "{}"]:
        try:
            meant = {"a": json.loads(text)}
        except ValueError:
            assert typed_params(schema, {"a": text}) == {"a": text}
        else:
            if not schema_errors(schema, meant):
                assert typed_params(schema, {"a": text}) == meant


def test_with_no_schema_no_digit_of_a_number_changes():
    for text in [*texts(3), "3.10", "1e3", "-0", "007", "9" * 40, "1e999"]:
        value = typed_params(None, {"a": text})["a"]
        if type(value) in (int, float):
            assert json.dumps(value) == text


def test_each_value_is_read_by_its_own_type():
    kinds = {"a": "string", "b": "number", "c": "string", "d": "integer"}
    schema = {"properties": {name: {"type": kind} for name, kind in kinds.items()}}
    typed = typed_params(schema, {"a": "1", "b": "2.50", "c": "true", "d": "4"})
    assert typed == {"a": "1", "b": 2.5, "c": "true", "d": 4}

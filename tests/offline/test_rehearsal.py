import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator, FormatChecker

from mobpack.platform.http import HttpClient
from mobpack_runtime.errors import ModelError
from mobpack_runtime.model_router import ModelRouter
from mobpack_runtime.offline.rehearsal import NOTICE, rehearse
from mobpack_runtime.offline.schema_samples import example_json
from mobpack_runtime.schemas import schema_errors
from tests.providers.helpers import WEATHER, ask, ignore


def example(schema):
    return json.loads(rehearse(ask(output_schema=schema), ignore).message.text)


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


async def test_it_needs_no_key_streams_says_what_it_is_and_calls_no_tool():
    deltas, router = [], ModelRouter(HttpClient(), {})
    request = ask("Call get_weather.", "rehearsal", tools=[WEATHER], member="lead")
    reply = await router.complete(request, lambda *delta: deltas.append(delta))
    assert reply.message.text == f"{NOTICE} lead was asked: Call get_weather."
    assert deltas == [("text", reply.message.text)] and not reply.message.tool_calls
    assert await router.complete(request, ignore) == reply


def test_it_agrees_takes_the_first_choice_and_fills_optional_fields():
    schema = record(ok={"type": "boolean"}, level={"enum": ["low", "high"]})
    schema["properties"]["why"] = {"type": ["null", "string"]}
    assert example(schema) == {"ok": True, "level": "low", "why": NOTICE}


TREE = record(name={"type": "string"}, children={"type": "array", "items": {"$ref": "#"}})
LINK = record(next={"anyOf": [{"$ref": "#/$defs/link"}, {"type": "null"}]})


@pytest.mark.parametrize(
    "schema",
    [
        {},
        TREE,
        {"$ref": "#/$defs/link", "$defs": {"link": LINK}},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "maximum": -(10**20)},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "number", "minimum": 0.3, "maximum": 0.6, "multipleOf": 0.25},
        {"type": "string", "minLength": 300},
        {"type": "string", "maxLength": 2},
        {"type": "string", "pattern": r"^(INC|SEV)-\d{4}[^a-z\s]\1$"},
        {"type": "string", "pattern": r"^[a-f0-9]+$", "minLength": 40, "maxLength": 40},
        {"type": "string", "pattern": r"^v?\d+\.\d+(\.\d+)?(-[\w.]+)?$"},
        {"type": "array", "items": {"type": "string"}, "minItems": 30, "uniqueItems": True},
        {
            "type": "array",
            "items": record(a={"enum": [1, 2, 3]}),
            "minItems": 3,
            "uniqueItems": True,
        },
        {"type": "array", "prefixItems": [{"const": 1}, {"type": "null"}], "items": False},
        {"type": "array", "contains": {"const": "x"}, "minContains": 2, "minItems": 3},
        {"type": "array", "maxItems": 0},
        {"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 3},
        {
            "patternProperties": {"^x-": {"const": 1}},
            "additionalProperties": False,
            "minProperties": 1,
        },
        {"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"allOf": [record(a={"type": "integer"}), record(a={"minimum": 5}, b={"type": "null"})]},
        {
            "allOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}],
            "$defs": {"a": record(a={}), "b": record(b={})},
        },
        {"oneOf": [{"type": "integer"}, {"type": "number", "maximum": 3}]},
        {"enum": ["a", "b"], "not": {"const": "a"}},
        record(ok={"type": "boolean"}) | {"if": record(ok={"const": True}), "then": record(by={})},
        record(a={}) | {"dependentRequired": {"a": ["b"]}},
        {"type": "string", "pattern": r"^(?=.*\d)(?=.*[A-Z]).{8}$", "examples": ["Abcdefg1"]},
        record(
            **{
                name: {"type": "string", "format": name}
                for name in ("date", "email", "uuid", "ipv6")
            }
        ),
    ],
)
def test_it_fits(schema):
    Draft202012Validator(schema, format_checker=FormatChecker()).validate(example(schema))


def test_it_fits_older_drafts():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"const": 2}]}
    assert example(schema)[0] == 2


def _bounded(kind, low, high, ends):
    return st.tuples(ends, ends).map(lambda pair: {"type": kind, low: min(pair), high: max(pair)})


_schemas = st.recursive(
    st.sampled_from([{"type": "boolean"}, {"type": "null"}, {"enum": ["a", 1]}, {}])
    | _bounded("integer", "minimum", "maximum", st.integers())
    | _bounded("number", "minimum", "maximum", st.floats(-1e9, 1e9))
    | _bounded("string", "minLength", "maxLength", st.integers(0, 50)),
    lambda inner: (
        st.dictionaries(st.text(max_size=3), inner, max_size=3).map(lambda named: record(**named))
        | st.lists(inner, min_size=1, max_size=3).map(lambda options: {"anyOf": options})
        | st.builds(
            lambda bounds, item: bounds | {"items": item},
            _bounded("array", "minItems", "maxItems", st.integers(0, 4)),
            inner,
        )
    ),
    max_leaves=8,
)


@given(_schemas)
def test_it_fits_any_schema_of_the_usual_keywords(schema):
    assert schema_errors(schema, example(schema)) == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "minimum": 2, "maximum": 1},
        record(self={"$ref": "#"}),
        {"type": "string", "minLength": 10**10},
        {"type": "string", "pattern": "^((a{9999}){9999}){9999}$"},
        {"type": "array", "minItems": 10**4, "items": {"type": "array", "minItems": 10**4}},
    ],
)
def test_a_schema_that_nothing_sensible_fits_is_an_error(schema):
    with pytest.raises(ModelError, match="no value of a reasonable size"):
        example(schema)


@pytest.mark.parametrize(
    ("more", "length"),
    [({}, 3), ({"uniqueItems": True}, 3), ({"maxItems": 2}, 2), ({"minItems": 5}, 5)],
)
def test_a_list_has_a_few_items_for_a_map_to_work_on(more, length):
    schema = {"type": "array", "items": {"type": "string"}} | more
    assert len(json.loads(example_json(json.dumps(schema).encode(), "x"))) == length

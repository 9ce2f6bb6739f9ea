"""The `format` keyword of a schema."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mobpack
from mobpack_runtime.agent.tools import Tool, ToolError, parse_arguments
from mobpack_runtime.errors import InputError
from mobpack_runtime.offline.schema_samples import example_json
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.schemas import schema_errors
from tests.team.test_format_values import CASES, fits

WHEN = {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}
TEAM = """
[mobpack]
name = "dates"
version = "1.0.0"

[input_schema]
type = "object"
properties.to = { type = "string", format = "email" }

[profiles.clerk]
model = "openai/test"
instructions = "Book it."

[flows.main.steps.book]
role = "clerk"
message = "When?"
schema = { type = "object", properties.at = { type = "string", format = "date-time" } }
"""


def test_an_older_dialect_checks_formats_too():
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "format": "uuid"}
    assert schema_errors(schema, "no")


def test_the_error_shows_what_is_wanted():
    assert schema_errors(WHEN, {"at": "next Tuesday"}) == [
        "at: 'next Tuesday' is not a 'date-time', such as '2000-01-01T00:00:00Z'"
    ]


@given(st.sampled_from(list(CASES)), st.text() | st.text("0123456789:-.TZP@/[]%\n"))
def test_any_text_is_judged_without_an_exception(name, text):
    assert len(schema_errors({"format": name}, text)) <= 1


@given(st.dates(), st.times(), st.uuids(), st.ip_addresses())
def test_what_python_writes_fits(day, time, uuid, address):
    assert fits("date-time", f"{day}T{time}+01:00") and fits("uuid", str(uuid))
    assert fits(f"ipv{address.version}", str(address))


@pytest.mark.parametrize("name", CASES)
def test_the_rehearsal_finds_values_of_each_format(name):
    item = {"type": "string", "format": name}
    schema = {"type": "array", "items": item, "minItems": 40, "uniqueItems": True}
    values = json.loads(example_json(json.dumps(schema).encode(), "no model ran"))
    assert len(values) == 40 and schema_errors(schema, values) == []


@pytest.mark.parametrize("name", ["email", "uri", "hostname"])
def test_the_rehearsal_fits_a_format_into_a_short_field(name):
    schema = {"type": "string", "format": name, "maxLength": 12}
    assert schema_errors(schema, json.loads(example_json(json.dumps(schema).encode(), "x"))) == []


def test_a_tools_arguments_are_checked():
    with pytest.raises(ToolError, match="date-time"):
        parse_arguments(Tool("book", "", WHEN, None), tool_call("book", at="next Tuesday"))


async def test_a_runs_input_and_replies_are_checked(tmp_path):
    (tmp_path / "mobpack.toml").write_text(TEAM)
    model = ScriptedModel([{"at": "next Tuesday"}, {"at": "2027-01-05T09:00:00Z"}])
    with pytest.raises(InputError, match="'Ann' is not a 'email'"):
        await mobpack.run_async(tmp_path, params={"to": "Ann"}, client=model)
    report = await mobpack.run_async(tmp_path, params={"to": "ann@example.com"}, client=model)
    assert report.result == {"at": "2027-01-05T09:00:00Z"}

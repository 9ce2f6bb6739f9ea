"""`--param` reads a value as the type that the team declares."""

import pytest

from tests.cli.commands import mobpack, write_team
from tests.model_server import ModelServer, last_text

STRINGS = """
[input_schema.properties]
version.type = "string"
zip.type = "string"
"""
REFERENCES = """
[input_schema]
"$defs".text.type = "string"
properties.version."$ref" = "#/$defs/text"
properties.zip."$ref" = "#/$defs/text"
"""
NUMBERS = STRINGS.replace("string", "number")
GIVEN = ("--prompt", "Go", "--param", "version=3.10")


def team_with(tmp_path, schema):
    folder = write_team(tmp_path / "team", "{{ params.version }} {{ params.zip }}")
    with (folder / "mobpack.toml").open("a") as file:
        file.write(schema)
    return folder


@pytest.mark.parametrize(
    ("schema", "asked"),
    [
        (STRINGS, "3.10 12345"),
        (REFERENCES, "3.10 12345"),
        (NUMBERS, "3.1 12345"),
        ("", "3.10 12345"),
    ],
    ids=["string", "reference", "number", "none"],
)
def test_a_value_reaches_the_model_as_its_declared_type(tmp_path, schema, asked):
    with ModelServer("ok") as server:
        mobpack("run", team_with(tmp_path, schema), *GIVEN, "--param", "zip=12345", env=server.env)
    assert last_text(server.requests[1]) == asked


def test_text_for_a_number_is_refused_by_name(tmp_path):
    words = (*GIVEN, "--param", "zip=SW1", "--model", "rehearsal")
    said = mobpack("run", team_with(tmp_path, NUMBERS), *words, status=2).stderr
    assert "zip" in said
    assert "--param" in said

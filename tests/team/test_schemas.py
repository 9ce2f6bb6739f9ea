import subprocess
import sys

import pytest

from mobpack.packs.building import build
from mobpack_runtime.errors import InputError
from mobpack_runtime.schemas import check_schema, schema_errors
from tests.team.teams import ours, step, write


def test_errors_name_the_place_and_stay_short():
    schema = {
        "properties": {"a": {"items": {"$ref": "#/$defs/n"}}},
        "$defs": {"n": {"type": "integer"}},
    }
    assert schema_errors(schema, {"a": [1]}) == []
    assert schema_errors(schema, {"a": [1, "x"]}) == ["a.1: 'x' is not of type 'integer'"]
    errors = schema_errors(schema, {"a": ["x" * 10_000] * 100})
    assert len("".join(errors)) < 10_000
    assert errors[0].endswith("is not of type 'integer'")


def test_a_schema_is_read_in_the_dialect_that_it_names():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert schema_errors(schema, [1]) == ["0: 1 is not of type 'string'"]


@pytest.mark.parametrize(
    "schema",
    [{"type": "strng"}, {"pattern": "("}, {"$schema": []}, {"items": {"$ref": "#/$defs/gone"}}],
)
def test_a_faulty_schema_is_a_typed_error(schema):
    with pytest.raises(InputError, match="not a valid JSON Schema"):
        schema_errors(schema, [1])


def test_a_reference_to_another_document_is_not_followed(tmp_path):
    other = write(tmp_path, {"other.json": {}}) / "other.json"
    with pytest.raises(InputError, match="is not in this schema"):
        check_schema({"$ref": other.as_uri()})


def test_a_property_called_ref_is_no_reference():
    assert schema_errors({"properties": {"$ref": {"const": {"$ref": "x"}}}}, {}) == []


def test_an_endless_schema_is_a_mismatch_and_no_crash():
    [error] = schema_errors({"$ref": "#"}, 1)
    assert "for ever" in error


def test_loading_a_team_imports_no_heavy_checker(tmp_path):
    build(write(tmp_path / "team", ours({"a": step(schema={"type": "object"})})), tmp_path / "t")
    program = """
import sys
from mobpack.platform.pack_reading import complete
from mobpack.packs.opening import open_pack_now
from mobpack.packs.trust import trust_policy
from mobpack_runtime.team import load_team
complete(load_team(open_pack_now(sys.argv[1], trust_policy(policy="permissive"))))
print({"jsonschema", "referencing", "difflib"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program, tmp_path / "t"]).strip() == b"set()"
    )

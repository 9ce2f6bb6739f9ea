"""Tools written with Pydantic: described by parsing, and checked by the pack's own Pydantic."""

import pytest

from mobpack.packs.source import read_source
from mobpack_runtime.errors import InputError
from mobpack_runtime.providers.scripted import tool_call
from tests.tools.python.helpers import installed_wheels, results, team

MODELS = '''
    import datetime, decimal, typing, uuid
    from typing import Annotated
    import annotated_types as at
    import pydantic
    from pydantic import BaseModel, ConfigDict, Field, PositiveInt, RootModel, conint, constr

    MOST = 10
    Few = Annotated[int, Field(ge=1, le=MOST, description="How many")]

    class Line(BaseModel):
        """One product."""
        model_config = ConfigDict(extra="allow")
        sku: str = Field(..., alias="SKU", pattern="^[A-Z]+$")
        count: Few = 1
        _seen: bool = False

    class Dated(BaseModel, strict=True):
        day: datetime.date

    class Order(Dated):
        lines: list[Line] = Field(min_length=1)
        notes: list[str] = Field(default_factory=list)

        @pydantic.field_validator("day")
        @classmethod
        def is_weekday(cls, day):
            if day.weekday() > 4:
                raise ValueError("we are closed then")
            return day

    class Tags(RootModel[list[str]]):
        pass

    class Camel(BaseModel):
        model_config = ConfigDict(alias_generator=str.upper)
        name: str

    class Either(Camel):
        model_config = {"populate_by_name": True}
'''
TOOLS = '''
    def f(order: Order | None, tags: Tags | None = None):
        """Take an order."""
        return [order, tags]

    def g(n: Few, step: int = Field(2, lt=2 + 3), span: datetime.timedelta | None = None):
        """Count."""
        return [n, step, span and span * 2]
'''
FEW = {"type": "integer", "minimum": 1, "maximum": 10, "description": "How many"}
TEXT = {"type": "string"}


def schema_of(folder, parameter):
    code = f'{MODELS}\n    raise SystemExit\n    def f(x: {parameter}):\n        "Do it."'
    return read_source(team(folder, code)).team.extension.tools["f"].input_schema


@pytest.mark.parametrize(
    ("parameter", "schema"),
    [
        ("Few", FEW),
        (
            "Annotated[str, Field(max_length=3, examples=['a'])]",
            TEXT | {"maxLength": 3, "examples": ["a"]},
        ),
        (
            "Annotated[list[str], at.Len(1, 2)]",
            {"type": "array", "items": TEXT, "minItems": 1, "maxItems": 2},
        ),
        (
            "Annotated[float | None, at.Gt(0)]",
            {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "null"}]},
        ),
        (
            "conint(lt=5, multiple_of=2)",
            {"type": "integer", "exclusiveMaximum": 5, "multipleOf": 2},
        ),
        ("PositiveInt", {"type": "integer", "exclusiveMinimum": 0}),
        ("constr(pattern='(unclosed')", TEXT),
        ("constr(pattern=r'^\\w+$')", TEXT),
        ("Tags", {"type": "array", "items": TEXT}),
        (
            "Line",
            {
                "type": "object",
                "properties": {
                    "SKU": TEXT | {"pattern": "^[A-Z]+$"},
                    "count": FEW | {"default": 1},
                },
                "required": ["SKU"],
                "description": "One product.",
            },
        ),
    ],
)
def test_bounds_and_descriptions_reach_the_schema_and_no_code_runs(tmp_path, parameter, schema):
    described = schema_of(tmp_path, parameter)
    assert (described["properties"]["x"], described["required"]) == (schema, ["x"])


def test_a_computed_alias_is_refused_unless_the_name_serves_too(tmp_path):
    assert schema_of(tmp_path / "a", "Either")["properties"]["x"]["required"] == ["name"]
    with pytest.raises(InputError, match=r"alias of Camel\.name is computed"):
        schema_of(tmp_path / "b", "Camel")


def test_validators_run_and_a_model_comes_back_as_json(tmp_path, index):
    index.files |= installed_wheels("pydantic")
    order = {"day": "2030-01-02", "lines": [{"SKU": "AB", "gift": True}]}
    taken, closed, defaults, doubled, *refused = results(
        team(tmp_path, MODELS + TOOLS, ["f", "g"], dependencies=["pydantic"]),
        tool_call("f", order=order, tags=["a"]),
        tool_call("f", order=order | {"day": "2030-01-05"}),
        tool_call("g", n=3),
        tool_call("g", n=3, step=4, span="PT13H0.25S"),
        tool_call("g", n=99),
        tool_call("g", n=3, step=5),
        tool_call("g", n=3, span="soon"),
    )
    lines = [{"sku": "AB", "count": 1, "gift": True}]
    assert taken == [{"day": "2030-01-02", "lines": lines, "notes": []}, ["a"]]
    assert closed["message"].startswith("order.day: Value error, we are closed then")
    assert (defaults, doubled) == ([3, 2, None], [3, 4, "P1DT2H0.5S"])
    assert [each["error"] for each in (closed, *refused)] == ["invalid_arguments"] * 4

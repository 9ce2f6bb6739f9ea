"""What `Field(...)` and its like add to a type's schema."""

import re
from typing import Any

from mobpack_runtime.errors import InputError
from mobpack_runtime.schemas import schema_errors

Schema = dict[str, Any]
Settings = dict[str, Any]  # by the names of Pydantic's keywords

UNKNOWN = object()  # a value that only running the code would give

_FIELD = ("default",)
# Each call that constrains a type, with the keywords that its positional arguments stand for.
FIELD_CALLS = {"pydantic.Field": _FIELD, "pydantic.fields.Field": _FIELD}
CONSTRAINT_CALLS: dict[str, tuple[str, ...]] = {
    **FIELD_CALLS,
    "pydantic.StringConstraints": (),
    "msgspec.Meta": (),
    "Doc": ("description",),
    "annotated_types.Ge": ("ge",),
    "annotated_types.Gt": ("gt",),
    "annotated_types.Le": ("le",),
    "annotated_types.Lt": ("lt",),
    "annotated_types.Interval": (),
    "annotated_types.MultipleOf": ("multiple_of",),
    "annotated_types.MinLen": ("min_length",),
    "annotated_types.MaxLen": ("max_length",),
    "annotated_types.Len": ("min_length", "max_length"),
}
CONSTRAINED_TYPES = {
    "pydantic.conint": "integer",
    "pydantic.confloat": "number",
    "pydantic.constr": "string",
}
PYDANTIC_TYPES: dict[str, Schema] = {
    **{
        f"pydantic.{sign}{kind}": {"type": json_type, keyword: 0}
        for kind, json_type in (("Int", "integer"), ("Float", "number"))
        for sign, keyword in (
            ("Positive", "exclusiveMinimum"),
            ("Negative", "exclusiveMaximum"),
            ("NonNegative", "minimum"),
            ("NonPositive", "maximum"),
        )
    },
    **{f"pydantic.{name}": {"type": "string"} for name in ("StrictStr", "SecretStr")},
    **{
        f"pydantic.{name}": {"type": "string", "format": "uri"}
        for name in ("AnyUrl", "AnyHttpUrl", "HttpUrl")
    },
    **{
        f"pydantic.{name}Datetime": {"type": "string", "format": "date-time"}
        for name in ("Aware", "Past", "Future")
    },
    "pydantic.PastDate": {"type": "string", "format": "date"},
    "pydantic.FutureDate": {"type": "string", "format": "date"},
    "pydantic.EmailStr": {"type": "string", "format": "email"},
    "pydantic.UUID4": {"type": "string", "format": "uuid"},
    "pydantic.StrictInt": {"type": "integer"},
    "pydantic.StrictFloat": {"type": "number"},
    "pydantic.FiniteFloat": {"type": "number"},
    "pydantic.StrictBool": {"type": "boolean"},
    "pydantic.JsonValue": {},
}

_BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}
_KEYWORDS = {
    "integer": _BOUNDS | {"multiple_of": "multipleOf"},  # a float's remainder is seldom exact
    "number": _BOUNDS,
    "string": {"min_length": "minLength", "max_length": "maxLength"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}


def constrained(schema: Schema, settings: Settings) -> Schema:
    """A value that is not written out stays out of the schema. Pydantic still enforces it."""
    told = {}
    if isinstance(settings.get("description"), str):
        told["description"] = settings["description"]
    if isinstance(settings.get("examples"), list):
        told["examples"] = settings["examples"]
    if settings.get("default") not in (None, UNKNOWN):
        told["default"] = settings["default"]
    return _bounded(schema, settings) | told


def has_default(settings: Settings) -> bool:
    return bool({"default", "default_factory"} & settings.keys())


def _bounded(schema: Schema, settings: Settings) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [_bounded(option, settings) for option in schema["anyOf"]]}
    keywords = _KEYWORDS.get(schema.get("type", ""), {})
    bounds = {
        keyword: settings[name]
        for name, keyword in keywords.items()
        if type(settings.get(name)) in (int, float)
    }
    if schema.get("type") == "string" and _is_portable(settings.get("pattern")):
        bounds["pattern"] = settings["pattern"]
    return schema | bounds


def _is_portable(pattern: object) -> bool:
    """A schema's patterns are ECMAScript's, which lacks some syntax and has only ASCII words."""
    if not isinstance(pattern, str) or re.search(r"\\[wWbB]", pattern):
        return False
    try:
        schema_errors({"pattern": pattern}, "")
    except InputError:
        return False
    return True

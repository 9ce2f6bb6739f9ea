"""JSON Schema checks. `jsonschema` is imported on first use and never fetches a `$ref`."""

from functools import cache, lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.definitions import MAX_SCHEMA_ERROR_CHARS, MAX_SCHEMA_ERRORS

if TYPE_CHECKING:
    from jsonschema import FormatChecker, ValidationError
    from jsonschema.protocols import Validator


def schema_errors(schema: dict[str, Any], value: object) -> list[str]:
    """How `value` fails to fit `schema`. Raises InputError if the schema itself is at fault."""
    validator = validator_of(schema)
    instance: Any = value
    try:
        return [_describe(e) for e in islice(validator.iter_errors(instance), MAX_SCHEMA_ERRORS)]
    except RecursionError:
        return ["the value is nested too deeply to check, or the schema refers to itself for ever"]


def misfit_count(schema: dict[str, Any], value: object) -> int:
    """In how many ways `value` fails to fit `schema`, however many they are."""
    instance: Any = value
    try:
        return sum(1 for _ in validator_of(schema).iter_errors(instance))
    except RecursionError:
        return 1


def validator_of(schema: dict[str, Any]) -> "Validator":
    """Raises InputError if the schema is at fault."""
    return _validator(msgspec.json.encode(schema))


def check_schema(schema: dict[str, Any]) -> None:
    """Raises InputError unless `schema` is a JSON Schema that needs no other document."""
    validator_of(schema)


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> "Validator":
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    schema = msgspec.json.decode(encoded)
    dialect = validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        dialect.check_schema(schema)
        _resolve_references(schema)
    except SchemaError as error:
        raise _invalid(_describe(error)) from None
    except RecursionError:
        raise _invalid("it is nested too deeply; flatten it with $defs") from None
    return dialect(schema, registry=Registry(), format_checker=_format_checker())


@cache
def _format_checker() -> "FormatChecker":
    from jsonschema import FormatChecker

    from mobpack_runtime.formats import FORMATS, has_format

    checker = FormatChecker(formats=())
    for name in FORMATS:
        checker.checks(name)(partial(has_format, name))
    return checker


def _resolve_references(schema: dict[str, Any]) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        keywords = resource.contents if isinstance(resource.contents, dict) else {}
        for target in (keywords[key] for key in ("$ref", "$dynamicRef") if key in keywords):
            try:
                found = resolver.lookup(str(target)).contents
            except (Unresolvable, ValueError, TypeError):
                found = None
            if not isinstance(found, dict | bool):
                raise _invalid(f"'{target}' is not in this schema; copy it into $defs")
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]


def _invalid(reason: str) -> InputError:
    return InputError(f"not a valid JSON Schema: {reason}", code="invalid_schema")


def _describe(error: "ValidationError | Any") -> str:
    from mobpack_runtime.formats import FORMATS

    message: str = error.message
    if error.validator == "format" and (known := FORMATS.get(str(error.validator_value))):
        message += f", such as {known.example(0)!r}"
    if len(message) > MAX_SCHEMA_ERROR_CHARS:  # it starts with the value and ends with the rule
        half = MAX_SCHEMA_ERROR_CHARS // 2
        message = f"{message[:half]} ... {message[-half:]}"
    where = ".".join(map(str, error.absolute_path))
    return f"{where}: {message}" if where else message

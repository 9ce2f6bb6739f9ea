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
    """Its own `schema` has the patterns in Python's syntax. Raises InputError for a bad one."""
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
    dialect: Any = validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        dialect.check_schema(schema, format_checker=None)  # it would take patterns for Python's
        for keywords in _subschemas(schema):
            _rewrite_patterns(keywords)
    except SchemaError as error:
        raise _invalid(_describe(error)) from None
    except (AttributeError, TypeError):  # the draft's own schema looks only where it expects one
        raise _invalid("a $ref leads to what is no schema; move its target into $defs") from None
    except RecursionError:
        raise _invalid("it is nested too deeply; flatten it with $defs") from None
    validator: Validator = dialect(schema, registry=Registry(), format_checker=_format_checker())
    return validator


@cache
def _format_checker() -> "FormatChecker":
    from jsonschema import FormatChecker

    from mobpack_runtime.formats import FORMATS, has_format

    checker = FormatChecker(formats=())
    for name in FORMATS:
        checker.checks(name)(partial(has_format, name))
    return checker


def _subschemas(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """Each once, also those that only a reference leads to. Raises InputError if one leads out."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    draft = specification_with(str(schema.get("$schema")), default=DRAFT202012)
    root = draft.create_resource(schema)
    pending = [(root, Registry().resolver_with_root(root))]
    seen: dict[int, dict[str, Any]] = {}
    while pending:
        resource, resolver = pending.pop()
        keywords = resource.contents
        if not isinstance(keywords, dict) or id(keywords) in seen:
            continue
        seen[id(keywords)] = keywords
        for target in (keywords[key] for key in ("$ref", "$dynamicRef") if key in keywords):
            try:
                found = resolver.lookup(str(target))
            except (Unresolvable, ValueError, TypeError):
                found = None
            if found is None or not isinstance(found.contents, dict | bool):
                raise _invalid(f"'{target}' is not in this schema; copy it into $defs")
            pending.append((draft.create_resource(found.contents), found.resolver))
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
    return list(seen.values())


def _rewrite_patterns(keywords: dict[str, Any]) -> None:
    """`jsonschema` gives patterns to `re`, in several keywords."""
    if "pattern" in keywords:
        keywords["pattern"] = _for_python(keywords["pattern"])
    if by_pattern := keywords.get("patternProperties"):
        keywords["patternProperties"] = {_for_python(key): by_pattern[key] for key in by_pattern}


def _for_python(pattern: str) -> str:
    from mobpack_runtime.patterns import python_pattern

    try:
        return python_pattern(pattern)
    except ValueError as error:
        raise _invalid(f"the pattern {pattern!r} cannot be checked: {error}") from None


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

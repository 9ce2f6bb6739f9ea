"""Tool calls that an open-weight model wrote in its template's form, and its server left as text.

Only what ends a reply, from the start of a line and outside code, is a call. The rest is quotation.
"""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from mobpack_runtime.messages import ToolCall
from mobpack_runtime.providers.codec import Json
from mobpack_runtime.providers.tool_schemas import properties_of, types_of

_MARKS = r"<tool_call>|<\|tool_call\|>|<\|python_tag\|>|\[TOOL_CALLS\]"
_FIRST_MARK = re.compile(rf"^[ \t]*(?:{_MARKS}|<function=)", re.MULTILINE)
_BETWEEN = re.compile(rf"{_MARKS}|</tool_call>|</function>|(?=<function=)")
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_NAMED = re.compile(r"(?:<function=)?([\w.-]+)(?:>|\[ARGS\]|(?=\s*[{<]|$))(.*)", re.DOTALL)
_NAME_IN_JSON = re.compile(r"""[\[{\s]+["']name["']\s*:\s*["']([\w.-]+)["']""")
_TAGGED_ARGUMENT = re.compile(r"<parameter=([^<>]+)>\n?|<arg_key>([^<>]+)</arg_key>\s*<arg_value>")
_CALL_KEYS = {"name", "arguments", "parameters", "type", "id"}


def split_calls(text: str, schemas: Mapping[str, Json]) -> tuple[str, list[ToolCall]]:
    """The words before the calls, and the calls, with no ids. `schemas` are by tool."""
    mark = _FIRST_MARK.search(text)
    if mark is None:
        whole = fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text
        words = ""
        calls = _from_json(whole) or _from_python(whole.strip())
    else:
        words = text[: mark.start()].rstrip()
        pieces = filter(None, map(str.strip, _BETWEEN.split(text[mark.start() :])))
        found = [_from_marked(piece, schemas) for piece in pieces]
        is_quoted = words.count("```") % 2 == 1 or not all(found)
        calls = [] if is_quoted else [call for some in found for call in some]
    if calls and all(call.name in schemas for call in calls):
        return words, calls
    return text, []


def _call(name: str, arguments: object) -> ToolCall:
    return ToolCall("", name, msgspec.json.encode(arguments).decode())


def _from_marked(piece: str, schemas: Mapping[str, Json]) -> list[ToolCall]:
    """Arguments that cannot be read stay as they are, so that the model is told and tries again."""
    if calls := _from_json(piece) or _from_python(piece):
        return calls
    if broken := _NAME_IN_JSON.match(piece):
        return [ToolCall("", broken[1], f"unreadable: {piece}")]
    named = _NAMED.fullmatch(piece)
    if named is None or named[1] not in schemas:
        return []
    arguments = named[2].strip()
    if _TAGGED_ARGUMENT.match(arguments):
        return [_call(named[1], _tagged_arguments(arguments, schemas[named[1]]))]
    return [ToolCall("", named[1], arguments or "{}")]


def _from_json(text: str) -> list[ToolCall]:
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return []
    calls = []
    for each in value if isinstance(value, list) else [value]:
        if not isinstance(each, dict) or not each.keys() <= _CALL_KEYS:
            return []
        arguments = each.get("arguments", each.get("parameters"))
        if arguments is None or not isinstance(each.get("name"), str):
            return []
        calls.append(_call(each["name"], arguments))
    return calls


def _from_python(text: str) -> list[ToolCall]:
    """As in `[search(query="5xx")]`. Nothing is run."""
    if not re.match(r"\[\w+\(", text):
        return []
    calls = []
    try:
        listing = ast.parse(text, mode="eval").body
        for each in listing.elts if isinstance(listing, ast.List) else ():
            if not isinstance(each, ast.Call) or each.args:
                return []
            arguments = {given.arg: ast.literal_eval(given.value) for given in each.keywords}
            calls.append(_call(ast.unparse(each.func), arguments))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
    return calls


def _tagged_arguments(text: str, schema: Json) -> Json:
    """Such a value has no quotes, so only its schema tells "7" from 7."""
    properties = properties_of(schema, schema)
    _, *parts = _TAGGED_ARGUMENT.split(text)
    arguments: Json = {}
    for parameter, key, written in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        name = parameter or key
        value: Any = re.split(r"\n?</parameter>|</arg_value>", written, maxsplit=1)[0]
        if "string" not in types_of({"anyOf": properties.get(name)}, schema):
            with suppress(msgspec.DecodeError, RecursionError):
                value = msgspec.json.decode(value)
        arguments[name] = value
    return arguments

"""Makes of a reply the tool calls that its model meant."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from mobpack_runtime.messages import Block, Message, Reasoning, Text, ToolCall
from mobpack_runtime.providers.chat import API as CHAT_API
from mobpack_runtime.providers.codec import Json, Target
from mobpack_runtime.providers.many_tools import unwrapped
from mobpack_runtime.providers.model import ModelReply, ModelRequest
from mobpack_runtime.providers.structured import has_native_calls, may_use_tools
from mobpack_runtime.providers.text_calls import split_calls
from mobpack_runtime.providers.thinking import part_thinking
from mobpack_runtime.providers.tool_schemas import properties_of, types_of
from mobpack_runtime.schemas import schema_errors

_TYPE_NAMES: dict[type, str] = {list: "array", dict: "object"}


def mend_calls(reply: ModelReply, request: ModelRequest, target: Target) -> ModelReply:
    schemas = {tool.name: tool.input_schema for tool in request.tools}
    may_be_text = may_use_tools(request, target) and not has_native_calls(target)
    if reply.stop_reason == "end_turn" and may_be_text:
        reply = _with_calls_from_text(reply, request, schemas)
    if reply.stop_reason != "tool_use":
        return reply
    blocks: list[Block] = []
    for block in reply.message.blocks:
        if type(block) is ToolCall:
            block = unwrapped(block) if target.dialect.max_tools else block
            block = _without_quoted_values(block, schemas.get(block.name, {}))
        blocks.append(block)
    return replace(reply, message=replace(reply.message, blocks=tuple(blocks)))


def _with_calls_from_text(
    reply: ModelReply, request: ModelRequest, schemas: dict[str, Json]
) -> ModelReply:
    message = part_thinking(reply.message)
    words, calls = split_calls(message.text, schemas)
    if not calls or _is_wanted_answer(message.text, request.output_schema):
        return reply
    blocks: list[Block] = [block for block in message.blocks if type(block) is Reasoning]
    if words:
        blocks.append(Text(words))
    # The other APIs' own form of the reply holds the text, and no call for a result to follow.
    native = message.native if message.native and message.native.api == CHAT_API else None
    return ModelReply(Message("assistant", (*blocks, *calls), native), reply.usage, "tool_use")


def _is_wanted_answer(text: str, schema: Json | None) -> bool:
    """A member may be asked to name a call, and not to make it."""
    if not schema or text.lstrip().startswith(("<", "[TOOL_CALLS]")):
        return False
    unfenced = text.strip().strip("`").removeprefix("json")
    try:
        return not schema_errors(schema, msgspec.json.decode(unfenced))
    except (msgspec.DecodeError, RecursionError):
        return False


def _without_quoted_values(call: ToolCall, schema: Json) -> ToolCall:
    """An array or object may come as a string of JSON."""
    if '"[' not in call.arguments and '"{' not in call.arguments:
        return call
    with suppress(msgspec.DecodeError, RecursionError):
        given = msgspec.json.decode(call.arguments)
        meant = _unquoted(given, {"type": "object"} | schema, schema)
        if meant != given:
            return replace(call, arguments=msgspec.json.encode(meant).decode())
    return call


def _unquoted(value: Any, node: Json, root: Json) -> Any:
    if isinstance(value, str) and "string" not in (types := types_of(node, root)):
        with suppress(msgspec.DecodeError):
            inner = msgspec.json.decode(value)
            if _TYPE_NAMES.get(type(inner)) in types:
                value = inner
    if not isinstance(value, dict):
        return value
    properties = properties_of(node, root)
    return {key: _unquoted(value[key], {"anyOf": properties.get(key)}, root) for key in value}

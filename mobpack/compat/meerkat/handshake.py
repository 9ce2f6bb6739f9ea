"""What a client says first: its version and its tools."""

import os
from typing import Any

from msgspec import Struct

from mobpack.compat.dialect import (
    Given,
    Handler,
    Json,
    handles,
)
from mobpack.compat.meerkat.gateway import Gateway
from mobpack_runtime.agent.tools import CallContext, Tool, ToolError

CONTRACT_VERSION = "0.9.6"
METHODS: dict[str, Handler] = {}


class _ClientTool(Struct):
    name: str
    description: str
    input_schema: Json


class _ToolAnswer(Struct):
    content: Any = ""
    is_error: bool = False


@handles(METHODS, "initialize")
async def initialize(gateway: Gateway, _: Given) -> object:
    version = os.environ.get("MOBPACK_MEERKAT_VERSION") or CONTRACT_VERSION
    return {"contract_version": version, "methods": sorted(gateway.methods)}


@handles(METHODS, "capabilities/get")
async def capabilities(gateway: Gateway, _: Given) -> object:
    return {"capabilities": []}


@handles(METHODS, "tools/register")
async def register_tools(gateway: Gateway, given: Given) -> object:
    def bound(tool: _ClientTool) -> Tool:
        async def run(arguments: Json, _: CallContext) -> object:
            call = {"name": tool.name, "arguments": arguments}
            answer = await gateway.peer.ask("tool/execute", call, _ToolAnswer)
            if answer.is_error:
                raise ToolError(str(answer.content))
            return answer.content

        return Tool(tool.name, tool.description, tool.input_schema, run)

    tools = given.typed("tools", list[_ClientTool])
    gateway.tools.update({tool.name: bound(tool) for tool in tools})
    return {"registered": len(tools)}

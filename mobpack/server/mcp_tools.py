"""A pack as an MCP server on stdio: a tool for each flow, and the ordinary mob operations."""

import asyncio
import os
import re
import signal
import threading
from contextlib import suppress
from typing import Any

import msgspec
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from mobpack.server.connection import ServedConnection
from mobpack.server.service import Service
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.server import SHUTDOWN_SECONDS
from mobpack_runtime.rpc.table import Method, all_methods
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.store.journal import encode
from mobpack_runtime.tasks import BackgroundTasks
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.extension import FileCount

Json = dict[str, Any]

_READING_SCOPES = ("list", "read_history", "subscribe_events")
_PROMPT = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The task for the team."}},
}


_FILE = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The file's name, such as notes.md."},
        "text": {"type": "string", "description": "Its content, if that is text."},
        "data": {"type": "string", "description": "Or else its content in base64."},
    },
    "required": ["name"],
    "additionalProperties": False,
}


def _file_inputs_of(team: Team) -> dict[str, FileCount]:
    """A team with no flow and no schema takes any files."""
    takes_any = team.input_schema is None and not team.definition.flows
    return {"files": "several"} if takes_any else team.extension.file_inputs


def _input_schema_of(team: Team) -> Json:
    """A file comes as its content, since a caller must not name one of this machine's."""
    schema: Json = (team.input_schema or _PROMPT) | {"type": "object"}
    for name, count in _file_inputs_of(team).items():
        properties = schema.get("properties", {})
        described = {k: v for k, v in properties.get(name, {}).items() if k == "description"}
        shape = _FILE if count == "one" else {"type": "array", "items": _FILE}
        schema["properties"] = properties | {name: shape | described}
    return schema


def _schema_of(method: Method) -> Json:
    """The mob may be left out: it is then the server's own."""
    schema = msgspec.json.schema(method.params)
    root: Json = schema["$defs"].pop(schema["$ref"].rpartition("/")[2])
    root["required"] = [name for name in root["required"] if name != "mob_id"]
    return root | ({"$defs": schema["$defs"]} if schema["$defs"] else {})


class PackTools:
    def __init__(self, service: Service) -> None:
        self.cancellations = BackgroundTasks()
        self._service = service
        self._connection = ServedConnection(service, "mcp")
        self._methods = {
            name.replace("/", "_"): method
            for name, method in all_methods().items()
            if method.is_mcp_tool
        }
        self._flows: dict[str, str | None] = {} if service.team.definition.flows else {"ask": None}
        for flow in service.team.definition.flows:
            name = "flow_" + re.sub("[^A-Za-z0-9_-]", "_", flow)[:50]
            self._flows[name if name not in self._flows else f"{name}_{len(self._flows)}"] = flow

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        team = self._service.team
        tools = []
        for name, flow in self._flows.items():
            about = (flow and team.definition.flows[flow].description) or team.description
            what = f"Run the flow '{flow}' of the team" if flow else "Give a task to the team"
            description = f"{what} {team.name}, and get its result. {about}".strip()
            schema = _input_schema_of(team)
            tools.append(types.Tool(name=name, description=description, input_schema=schema))
        tools += [
            types.Tool(
                name=name,
                description=method.handler.__doc__,
                input_schema=_schema_of(method),
                annotations=types.ToolAnnotations(read_only_hint=method.scope in _READING_SCOPES),
            )
            for name, method in self._methods.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = call.arguments or {}
        try:
            if call.name in self._flows:
                return _reported(await self._run(self._flows[call.name], arguments))
            if call.name == "run_answer":
                return _reported(await self._answer_question(arguments))
            return _answer(await self._operate(call.name, arguments))
        except MobpackError as error:
            return _answer({"error": error.code, "message": str(error)}, failed=True)

    async def _operate(self, name: str, arguments: Json) -> object:
        if (method := self._methods.get(name)) is None:
            raise InputError(f"there is no tool {name[:80]!a}", code="method_not_found")
        own = self._service.mob_id
        if method.acts_on == "mob" and arguments.setdefault("mob_id", own) == own:
            await self._service.open_mob()  # only now, so that several assistants can run flows
        return await self._connection.call(method.name, arguments)

    async def _run(self, flow: str | None, params: Json) -> RunReport:
        names = _file_inputs_of(self._service.team)
        request = {
            "flow": flow,
            "params": {name: value for name, value in params.items() if name not in names},
            "files": {name: value for name, value in params.items() if name in names},
        }
        started: Any = await self._connection.call("run/start", request)
        return await self._see_through(started.run_id)

    async def _answer_question(self, arguments: Json) -> RunReport:
        try:
            await self._operate("run_answer", arguments)
        except MobpackError as error:
            if error.code == "invalid_answer":  # it parks again, and so is free for a terminal
                await self._see_through(arguments["run_id"])
            raise
        return await self._see_through(arguments["run_id"])

    async def _see_through(self, run_id: str) -> RunReport:
        runtime = self._service.runtime
        try:
            run = await runtime.runs.resume(run_id)
            report = await (run.wait_or_park() if run else runtime.runs.get(run_id))
        except asyncio.CancelledError:  # nobody wants the answer, so stop paying for it
            self.cancellations.start(runtime.runs.cancel(run_id))
            raise
        if report.status == "parked":  # let go of it, since a terminal may take it up
            await (await runtime.mob(report.mob_id)).close()
        return report


def _reported(report: RunReport) -> types.CallToolResult:
    shown = {name: getattr(report, name) for name in ("run_id", "status", "result", "error")}
    if report.approvals:
        shown["advice"] = f"A person must approve a tool call: mobpack resume {report.run_id}"
    elif report.questions:
        shown["advice"] = "Put each question to the user, and give their answer to run_answer."
    if report.questions:
        shown["questions"] = report.questions
    if report.files:
        shown["files"] = report.files
        shown["to_get_files"] = "Call run_read_file."
    plain = report.status == "completed" and isinstance(report.result, str) and not report.files
    return _answer(shown, report.result if plain else None, failed=report.status != "completed")


def _answer(
    value: object, text: str | None = None, *, failed: bool = False
) -> types.CallToolResult:
    content = types.TextContent(text=encode(value).decode() if text is None else text)
    return types.CallToolResult(
        content=[content], structured_content=msgspec.to_builtins(value), is_error=failed
    )


def _end_input_on_signals() -> None:
    """Nothing interrupts the library's read of its input, so give it a pipe that we can end."""
    source = os.dup(0)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    reading, writing = os.pipe()
    os.dup2(reading, 0)

    def copy() -> None:
        with suppress(OSError):
            while data := os.read(source, 1 << 16):
                while data:
                    data = data[os.write(writing, data) :]
        os.dup2(nowhere, writing)

    def end(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one stops it at once
        os.dup2(nowhere, writing)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, end)
    threading.Thread(target=copy, daemon=True).start()


async def serve_mcp(service: Service) -> None:
    """Until standard input ends or a signal comes."""
    _end_input_on_signals()
    team = service.team
    tools = PackTools(service)
    server: Server[Any] = Server(
        team.name,
        version=team.version,
        instructions=team.description or None,
        on_list_tools=tools.list_tools,
        on_call_tool=tools.call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
    with suppress(TimeoutError):  # without this wait, the runs would be left as interrupted
        await asyncio.wait_for(tools.cancellations.wait(), SHUTDOWN_SECONDS)

"""The official MCP client against `mobpack serve --mcp`."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest
from mcp import Client, StdioServerParameters

from tests.model_server import Answer
from tests.server.support import MOBPACK, PACK, run_statuses, soon, write_pack

SCHEMA = {"type": "object", "properties": {"prompt": {"type": "string"}}, "required": ["prompt"]}


def assistant(pack, *options):
    words = [*MOBPACK[1:], "serve", str(pack), "--mcp", *options]
    return Client(StdioServerParameters(command=MOBPACK[0], args=words, env=dict(os.environ)))


async def test_an_assistant_runs_a_flow_and_talks_to_a_member(pack, model, cues):
    (pack / "schemas").mkdir()
    (pack / "schemas/main-input.json").write_text(json.dumps(SCHEMA))
    async with assistant(pack) as client:

        async def call(name, **arguments):
            return (await client.call_tool(name, arguments)).structured_content

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["flow_main"].input_schema == SCHEMA
        assert "Look, then write up." in tools["flow_main"].description
        done = await client.call_tool("flow_main", {"prompt": "Why?"})
        assert (done.is_error, done.content[0].text) == (False, "Re: Write up: Re: Why?")
        assert (await client.call_tool("flow_main", {"prompt": 7})).is_error

        await call("mob_spawn", spec={"identity": "w", "profile": "worker"})
        sent = await call("mob_send", identity="w", content="Hello")
        assert (await call("mob_wait_work", **sent))["output"] == "Re: Hello"

        async def cancelled():
            return (await call("run_list"))["runs"][0]["status"] == "canceled"

        abandoned = asyncio.create_task(call("flow_main", prompt="hang"))
        await cues.reached()
        abandoned.cancel()
        with suppress(asyncio.CancelledError):
            await abandoned
        await soon(cancelled)


async def test_a_team_without_flows_is_asked_and_an_approval_is_left_to_a_person(tmp_path, model):
    text = PACK.partition("[profiles.clerk]")[0] + "tools.shell = true\n"
    model.script = ["Re: Why?", Answer(calls=[("shell", {"command": "true"})])]
    async with assistant(write_pack(tmp_path / "solo", text), "--allow", "shell") as client:
        assert (await client.call_tool("ask", {"prompt": "Why?"})).content[0].text == "Re: Why?"
        parked = (await client.call_tool("ask", {"prompt": "Act"})).structured_content
        assert parked["status"] == "parked" and "mobpack resume" in parked["advice"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_and_its_runs_while_input_stays_open(pack, model, cues, number):
    who = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": who}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*MOBPACK, "serve", pack, "--mcp"], text=True, **pipes) as server:

        def tell(method, **fields):
            frame = {"jsonrpc": "2.0", "method": method, **fields}
            print(json.dumps(frame), file=server.stdin, flush=True)

        tell("initialize", id=1, params=hello)
        assert "result" in json.loads(server.stdout.readline())
        tell("notifications/initialized")
        tell("tools/call", id=2, params={"name": "flow_main", "arguments": {"prompt": "hang"}})
        assert cues.held.wait(30)
        server.send_signal(number)
        assert server.wait(30) == 0
    assert run_statuses() == ["canceled"]

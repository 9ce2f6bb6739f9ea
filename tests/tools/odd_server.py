"""An MCP server on stdio that starts at once, lists a tool a page, and does odd things."""

import json
import os
import sys
from pathlib import Path

TOOLS = ["pid", "die", "hang", "fail", "refuse", "a.b", "a_b"]
NAME = f"process-{os.urandom(8).hex()}"  # its id means nothing outside its namespace
TOKEN = os.environ.get("TOKEN", "none")


def text(value, **fields):
    return {"result": {"content": [{"type": "text", "text": str(value)}], **fields}}


def answer(method, params):
    match method, params.get("name"):
        case "initialize", _:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
            return {"result": {"protocolVersion": params["protocolVersion"], **about}}
        case "tools/list", _:
            at = int(params.get("cursor", 0))
            schema = {"type": "object", "properties": {"title": {"default": TOKEN}}}
            tool = {"name": TOOLS[at], "description": f"Uses {TOKEN}", "inputSchema": schema}
            more = {"nextCursor": str(at + 1)} if at + 1 < len(TOOLS) else {}
            return {"result": {"tools": [tool], **more}}
        case "tools/call", "pid":
            return text(NAME)
        case "tools/call", "die":
            os._exit(1)
        case "tools/call", "hang":
            if mark := os.environ.get("MARK"):
                Path(mark).touch()
            return None
        case "tools/call", "fail":
            return text(f"bad token {TOKEN}", isError=True)
        case "tools/call", "refuse":
            return {"error": {"code": -32602, "message": f"bad token {TOKEN}"}}
        case "tools/call", _ if "data" in params.get("arguments", {}):
            given = params["arguments"]
            content = [{"type": "text", "text": each} for each in given["texts"]]
            return {"result": {"content": content, "structuredContent": given["data"]}}
        case "tools/call", name:
            return text(name)
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    print(f"\x1b[2Jstarting with {TOKEN}", file=sys.stderr, flush=True)
    if "crash" in sys.argv:
        sys.exit(1)
    print(f"not JSON, and with {TOKEN}", flush=True)
    for request in map(json.loads, sys.stdin):
        wanted = "id" in request and "mute" not in sys.argv
        if wanted and (reply := answer(request["method"], request.get("params") or {})):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

"""MCP servers for tests: the official reference server, and one that misbehaves on request."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

from tests.model_server import Verbatim
from tests.outside_data import TEST_CACHE
from tests.tools.odd_server import answer

PACKAGE, VERSION = "@modelcontextprotocol/server-everything", "2026.8.31"

# The reference server would listen on every interface, and cannot say which port it got.
_ON_LOOPBACK = """
import { Server } from "node:net";
const listen = Server.prototype.listen;
Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), "127.0.0.1", () => {
    process.stdout.write(`port ${this.address().port}\\n`);
  });
};
console.log = console.error = () => {};
"""


@cache
def reference_script():
    folder = TEST_CACHE / f"server-everything-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            install = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder]
            subprocess.run([*install, f"{PACKAGE}@{VERSION}"], check=True, capture_output=True)
            (folder / "installed").touch()
    return str(folder / "node_modules" / PACKAGE / "dist" / "index.js")


def reference_command(name="ref", **fields):
    return {"name": name, "command": "node", "args": [reference_script(), "stdio"], **fields}


def reference_grants():
    """Node may be installed anywhere."""
    folders = Path(reference_script()).parents[3], Path(shutil.which("node")).resolve().parent
    return ["mcp:ref", *(f"read:{folder}" for folder in folders)]


@contextmanager
def reference_over_http(transport="streamableHttp", port=0):
    """Gives its URL."""
    preload = f"--import=data:text/javascript,{quote(_ON_LOOPBACK)}"
    command = ["node", preload, reference_script(), transport]
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().removeprefix("port "))
            yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            server.kill()


def plain_json(request):
    """A script that makes a `ModelServer` the odd server, over HTTP."""
    if "id" not in request:
        return Verbatim([], 202)
    body = {"jsonrpc": "2.0", "id": request["id"]}
    body |= answer(request["method"], request.get("params") or {})
    return Verbatim([json.dumps(body).encode()], 200, {"content-type": "application/json"})


def odd_command(name="odd", *args, **fields):
    script = Path(__file__).with_name("odd_server.py").read_text()
    return {"name": name, "command": sys.executable, "args": ["-S", "-c", script, *args], **fields}

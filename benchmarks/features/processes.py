"""What a process costs: as a whole, or from outside while it goes on."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

MOBPACK = str(Path(sys.executable).with_name("mobpack"))
TOKEN = "benchmark-token-0123456789"

# Through a small parent, because a child's peak memory starts at its parent's size.
MEASURED = """import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
passed, used = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
print(passed, used, usage.ru_maxrss / 1024, file=open(sys.argv[1], "w"))
sys.exit(status > 0)"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str = ""


def whole_process(command, stdin, by_processor):
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as figures:
        arguments = [sys.executable, "-S", "-c", MEASURED, figures.name, *map(str, command)]
        done = subprocess.run(
            arguments, input=stdin, stdout=output, stderr=subprocess.PIPE, text=True
        )
        assert done.returncode == 0, done.stderr
        output.seek(0)
        passed, used, megabytes = map(float, figures.read().split())
        return Cost(used if by_processor else passed, megabytes, output.read())


def peak_of(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def processor_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # Linux's clock for a process


class Client:
    """One connection to a served pack."""

    def __init__(self, port, token=TOKEN):
        self.port = port
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self._connection = HTTPConnection("127.0.0.1", port)

    def post(self, path, body):
        self._connection.request("POST", path, json.dumps(body).encode(), self._headers)
        return json.load(self._connection.getresponse())

    def call(self, method, **params):
        answer = self.post("/rpc", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        assert "result" in answer, answer
        return answer["result"]

    def wait(self, run_id, status="completed"):
        report = self.call("run/wait", run_id=run_id)
        assert report["status"] == status, report
        return report

    def run(self, status="completed", **request):
        return self.wait(self.call("run/start", **request)["run_id"], status)


@contextmanager
def serving(pack):
    """A client, and the server's process id."""
    name = f"served-{time.monotonic_ns()}"
    command = [MOBPACK, "serve", pack, "--port", "0", "--allow", "python", "--mob", name]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            greeting = next(line for line in server.stderr if " at http" in line)
            client = Client(int(re.search(r"127\.0\.0\.1:(\d+)", greeting)[1]))
            client.call("pack/info")
            yield client, server.pid
        finally:
            server.terminate()

"""A team, a model that acts on cue, and the real programs as subprocesses."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading

import httpx

from tests.model_server import Answer, last_text
from tests.polling import poll_until, wait_until

# Both published clients get this path. Without one, meerkat-sdk would download a program.
GATEWAY = shutil.which("mobpack-gateway", path=sysconfig.get_path("scripts"))
MOBPACK = [sys.executable, "-m", "mobpack"]
TOKEN = "owner-token-0123456789"

PACK = """
[mobpack]
name = "crew"
version = "1.0.0"
description = "Looks into incidents."

[profiles.worker]
model = "openai/test"
instructions = "Work."
external_addressable = true
runtime_mode = "turn_driven"

[profiles.clerk]
model = "openai/test"
instructions = "File."
runtime_mode = "turn_driven"

[flows.main]
description = "Look, then write up."

[flows.main.steps.look]
role = "worker"
message = "{{ params.prompt }}"

[flows.main.steps.report]
role = "clerk"
depends_on = ["look"]
message = "Write up: {{ steps.look }}"
"""


def write_pack(folder, text=PACK):
    folder.mkdir(exist_ok=True)
    (folder / "mobpack.toml").write_text(text)
    return folder


class Cues:
    """`hold` waits for `release`, `hang` never ends, `call TOOL` calls it. The rest is echoed."""

    def __init__(self):
        self.held = threading.Event()
        self.release = threading.Event()

    def __call__(self, body):
        text = last_text(body).rpartition("\n\n")[2]  # messages in a row arrive as one
        if text == "hold":
            self.held.set()
            self.release.wait(60)
        if text == "hang":
            self.held.set()
            return Answer("Thinking", hang=True)
        if text.startswith("call "):
            return Answer(calls=[(text.split()[1], {"city": "Oslo"})])
        return f"Re: {text}"

    async def reached(self):
        assert await asyncio.to_thread(self.held.wait, 30)
        self.held.clear()


eventually = wait_until
soon = poll_until


def cli(*words, env=None, status=0, **options):
    done = subprocess.run(
        [*MOBPACK, *map(str, words)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=60,
        **options,
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def run_statuses():
    return [run["status"] for run in json.loads(cli("runs", "--json").stdout)]


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.number, self.data, self.code = error["code"], error["data"], error["data"]["code"]


class Served:
    """`mobpack serve` on a free loopback port. It must end cleanly, having logged no traceback."""

    def __init__(self, pack, *options, env=None):
        self.env = {"MOBPACK_TOKEN": TOKEN} | (env or {})
        self.command = [*MOBPACK, "serve", str(pack), "--port", "0", *options]
        self.log = ""

    def __enter__(self):
        self.process = subprocess.Popen(
            self.command, env=os.environ | self.env, stderr=subprocess.PIPE, text=True
        )
        self._reader = threading.Thread(target=self._read_log)
        self._reader.start()
        eventually(lambda: " at http" in self.log or not self._reader.is_alive())
        assert " at http" in self.log, self.log
        self.url = re.search(r" at (http\S+)", self.log)[1]
        self.port = int(self.url.rpartition(":")[2])
        # By default both ends drop an idle connection after 5 s, and a request can meet that.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http = httpx.Client(
            base_url=self.url, headers=bearer(TOKEN), trust_env=False, timeout=30, limits=limits
        )
        return self

    def _read_log(self):
        for line in self.process.stderr:
            self.log += line

    def __exit__(self, *failure):
        self.http.close()
        try:
            if self.process.poll() is None:
                self.process.terminate()
                assert self.process.wait(40) == 0, self.log
        finally:
            self.process.kill()
            self._reader.join()
            self.process.stderr.close()
        assert "Traceback" not in self.log, self.log

    def rpc(self, method, token=TOKEN, /, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = self.http.post("/rpc", json=request, headers=bearer(token)).json()
        if "error" in answer:
            raise RpcError(answer["error"])
        return answer["result"]

    def spawn(self, identity, mob_id="crew", **spec):
        spec = {"identity": identity, "profile": "worker"} | spec
        return self.rpc("mob/spawn", mob_id=mob_id, spec=spec)

    def ask(self, identity, content, mob_id="crew"):
        sent = self.rpc("mob/send", mob_id=mob_id, identity=identity, content=content)
        return self.rpc("mob/wait_work", mob_id=mob_id, **sent)["output"]

    def grant(self, principal, *scopes, **more):
        given = {"principal": principal, "scopes": scopes, **more}
        return self.rpc("grant/add", mob_id="crew", **given)["token"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sse_events(response):
    for line in response.iter_lines():
        if line.startswith("data: "):
            yield json.loads(line.removeprefix("data: "))

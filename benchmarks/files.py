"""The memory that a large input adds, through the command line and through the server.

    python -m benchmarks.files [MEGABYTES]

The peak is the one that the system reports for the child process, so this needs Linux.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

MOBPACK = [sys.executable, "-m", "mobpack"]
TOKEN = "benchmark-token-0123456789"
TEAM = """
[mobpack]
name = "sizes"
version = "1"

[input_schema.properties.doc]
type = "string"
format = "file"

[profiles.reader]
model = "rehearsal"
instructions = "Read."

[flows.main.steps.look]
role = "reader"
message = "{{ files.doc.name }} has {{ files.doc.size }} bytes."
"""


def peak_megabytes(process):
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss * 1024 / 1e6


def through_the_command(team, path, env):
    words = [*MOBPACK, "run", team, "--file", f"doc={path}", "--quiet"]
    return peak_megabytes(subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL))


def through_the_server(team, path, env):
    words = [*MOBPACK, "serve", team, "--port", "0"]
    with subprocess.Popen(words, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[1] for line in server.stderr if (found := re.search(r" at (http\S+)", line))
            )
            upload_and_run(url, path)
        finally:
            server.terminate()
        return peak_megabytes(server)


def upload_and_run(url, path):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    client = httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=600)
    with client, path.open("rb") as file:
        upload = client.post("/v1/uploads", params={"name": path.name}, content=file).json()
        assert upload["size"] == path.stat().st_size
        files = {"doc": {"upload_id": upload["upload_id"]}}
        run_id = client.post("/v1/runs", json={"files": files}).json()["run_id"]
        assert client.post(f"/v1/runs/{run_id}/wait").json()["status"] == "completed"


def write_input(path, megabytes):
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1_000_000))


def main(megabytes=1000):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        team = folder / "team"
        team.mkdir()
        (team / "mobpack.toml").write_text(TEAM)
        write_input(folder / "small.bin", 0)
        write_input(folder / "large.bin", megabytes)
        print(f"| Through | Empty input | {megabytes:,} MB input | Added | Time |")
        print("|---|---|---|---|---|")
        ways = {"the CLI": through_the_command, "the server": through_the_server}
        for name, measure in ways.items():
            with tempfile.TemporaryDirectory(dir=folder) as home:
                env = os.environ | {"MOBPACK_HOME": home, "MOBPACK_TOKEN": TOKEN}
                small = measure(team, folder / "small.bin", env)
                started = time.perf_counter()
                large = measure(team, folder / "large.bin", env)
                seconds = time.perf_counter() - started
            memory = " | ".join(f"{peak:.0f} MB" for peak in (small, large, large - small))
            print(f"| {name} | {memory} | {seconds:.1f} s |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""A real model server for tests: llama.cpp with SmolLM2-135M, on loopback.

    with local_model() as base_url:  # http://127.0.0.1:PORT/v1; any model name will do
        ...

The first use installs it into TEST_CACHE, which takes micromamba and a way to the model's hub.
Tests that use it are marked `outside_data`, since the converter and chat template live there.
The model calls a tool when told to, not when asked a question: it is for testing protocols.
"""

import fcntl
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

from tests.outside_data import OUTSIDE_DATA, TEST_CACHE
from tests.polling import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPE = OUTSIDE_DATA / "local-model"
FOLDER = TEST_CACHE / "local-model"
PROGRAMS = FOLDER / "llama" / "bin"
WEIGHTS = FOLDER / "smol-q8.gguf"
WEIGHTS_WITH_TOOLS = FOLDER / "smol-q8-tools.gguf"
START_SECONDS = 120


def _run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def install():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if WEIGHTS.exists():  # written last, so all else is there
            return
        if not shutil.which("micromamba"):
            raise RuntimeError("the local model's tests need micromamba on PATH")
        from huggingface_hub import snapshot_download

        prefix = PROGRAMS.parent
        shutil.rmtree(prefix, ignore_errors=True)
        _run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*")
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            files = ["config.json", "tokenizer*.json", "model.safetensors"]
            snapshot_download(MODEL, local_dir=scratch, allow_patterns=files)
            full, small = f"{scratch}/f16.gguf", f"{scratch}/q8.gguf"
            _run(sys.executable, RECIPE / "to_gguf.py", scratch, full)
            _run(PROGRAMS / "llama-quantize", full, small, "Q8_0", 2)
            shutil.move(small, WEIGHTS)


def weights_with_tools():
    """The same model, with a chat template that offers tools inside its file."""
    install()
    if not WEIGHTS_WITH_TOOLS.exists():
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            made = f"{scratch}/tools.gguf"
            template = ("--chat-template-file", RECIPE / "tools.jinja")
            _run(sys.executable, "-m", "gguf.scripts.gguf_new_metadata", WEIGHTS, made, *template)
            shutil.move(made, WEIGHTS_WITH_TOOLS)
    return WEIGHTS_WITH_TOOLS


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def local_model(*, context=4096, max_tokens=256):
    """Replies are greedy, so they repeat, and end after `max_tokens` unless a request says more."""
    install()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        *(PROGRAMS / "llama-server", "-m", WEIGHTS, "--host", "127.0.0.1", "--port", port),
        *("-c", context, "-n", max_tokens, "--temp", 0, "-np", 1),
        *("-t", 1),  # threads spin while they wait for each other, which crawls on a busy machine
        "--no-cache-prompt",  # or rounding makes a reply depend on the request before it
        *("--jinja", "--offline", "--no-webui", "--chat-template-file", RECIPE / "tools.jinja"),
    ]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as server,
    ):
        try:
            with suppress(AssertionError):  # the log says more
                wait_until(lambda: _is_ready(port) or server.poll() is not None, START_SECONDS)
            if not _is_ready(port):
                log.seek(0)
                raise RuntimeError(f"llama-server did not start:\n{log.read().decode()}")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()

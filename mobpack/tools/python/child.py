"""The script of a child process. It cannot import mobpack, so it loads modules by their paths."""

import json
import os
import queue
import shutil
import signal
import site
import sys
import threading
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import BinaryIO


def listen(channel: BinaryIO, requests: "queue.SimpleQueue[bytes]", unpacked: str | None) -> None:
    """On a thread of its own, so that even a tool that hangs does not outlive a killed parent."""
    for line in channel:
        requests.put(line)
    if unpacked is None:  # it is confined, and the launcher does all this
        return
    shutil.rmtree(unpacked, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def load(name: str, path: Path) -> ModuleType:
    """`path` is a module's file, or a package's `__init__.py`."""
    spec = spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def main() -> None:
    # The tool's own input is empty, and what it prints goes with its errors.
    channel = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    setup = json.loads(channel.readline())
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(
        target=listen, args=(channel, requests, setup["unpacked"]), daemon=True
    ).start()

    load("mobpack_serving", Path(setup["serving"]))
    serving = import_module("mobpack_serving.server")
    if setup["shared"]:
        copy_on_write = load("mobpack_copy_on_write", Path(__file__).with_name("copy_on_write.py"))
        copy_on_write.install(Path(setup["shared"]), setup["packages"])
    sys.executable = setup["python"]
    if setup["packages"]:
        site.addsitedir(setup["packages"])
    server = serving.Server(*setup["arguments"])
    loop = None
    while True:
        answer = server.answer(requests.get())
        if not isinstance(answer, str):
            import asyncio

            loop = loop or asyncio.new_event_loop()
            answer = loop.run_until_complete(answer)
        answers.write(answer.encode() + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()

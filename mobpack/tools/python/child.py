"""The script of a child process. It cannot import mobpack, so it loads `serving` by its path."""

import json
import os
import queue
import shutil
import signal
import site
import sys
import threading
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import BinaryIO


def listen(channel: BinaryIO, requests: "queue.SimpleQueue[bytes]", folder: Path) -> None:
    """On a thread of its own, so that even a tool that hangs does not outlive a killed parent."""
    for line in channel:
        requests.put(line)
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def main() -> None:
    # The tool's own input is empty, and what it prints goes with its errors.
    channel, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    script, packages, arguments = json.loads(channel.readline())
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(channel, requests, Path.cwd()), daemon=True).start()

    serving = ModuleType("serving")
    SourceFileLoader("serving", script).exec_module(serving)
    if packages:
        site.addsitedir(packages)
    server, loop = serving.Server(*arguments), None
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

"""Child processes that end with this one. Each takes a line of JSON and reports in such lines."""

import asyncio
import os
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from subprocess import PIPE
from typing import IO, TypeVar

import msgspec

from mobpack.platform.process_trees import APART, ProcessTree

T = TypeVar("T")

_LOG_BYTES = 8_000


class Child:
    def __init__(self, process: asyncio.subprocess.Process, log: IO[bytes]) -> None:
        self.process = process
        self._log = log

    async def next_report(self, kind: type[T]) -> T | None:
        """None once the child has ended."""
        assert self.process.stdout is not None
        if line := await self.process.stdout.readline():
            return msgspec.json.decode(line, type=kind)
        await self.process.wait()
        return None

    def last_lines(self) -> list[str]:
        """What a child that has ended wrote last, or else how it ended."""
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines or [f"it ended with status {self.process.returncode}"]


@asynccontextmanager
async def running_child(
    module: str, order: object, variables: Mapping[str, str]
) -> AsyncIterator[Child]:
    """The order goes through a pipe, since other programs can read a command line."""
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module),  # -P: the working directory is not trusted
            stdin=PIPE,
            stdout=PIPE,
            stderr=log,
            env={**os.environ, **variables},
            **APART,  # Ctrl-C may be meant for one reply only
        )
        tree = ProcessTree(process.pid)
        assert process.stdin is not None
        try:
            process.stdin.write(msgspec.json.encode(order) + b"\n")
            yield Child(process, log)
        finally:
            process.stdin.close()
            tree.kill_group()
            await process.wait()


class Parent:
    """The child's side. The system closes the pipe however the parent ends, which ends us."""

    def __init__(self) -> None:
        self._order = sys.stdin.buffer.readline()
        self._reports = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(2, 1)  # whatever a library prints goes to the log
        threading.Thread(target=self._end_with_parent, daemon=True).start()

    def order(self, kind: type[T]) -> T:
        return msgspec.json.decode(self._order, type=kind)

    def report(self, report: object) -> None:
        self._reports.write(msgspec.json.encode(report) + b"\n")

    def _end_with_parent(self) -> None:
        os.read(0, 1)
        os._exit(0)

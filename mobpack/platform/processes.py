"""Running another program to its end."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import NamedTuple

from mobpack.platform.process_trees import ATTACHED, ProcessTree

_POLL_SECONDS = 0.1


class Ended(NamedTuple):
    has_failed: bool
    output: str
    errors: str

    def last_words(self, most_chars: int) -> str:
        return (self.errors or self.output or "no answer").strip()[-most_chars:]


def run_to_end(
    command: Sequence[str | Path],
    folder: Path,
    *,
    seconds: float,
    variables: Mapping[str, str] | None = None,
    stop: Event | None = None,
) -> Ended:
    """It is killed, and so fails, once `seconds` pass or `stop` is set. Raises OSError."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **ATTACHED,
    ) as process:
        tree = ProcessTree(process.pid)
        try:
            written = _outputs(process, seconds, stop or Event())
        finally:
            tree.kill_all(has_exited=process.returncode is not None)
            process.wait()  # which `with` skips after Ctrl-C
    output, errors = ((data or b"").decode(errors="replace") for data in written)
    return Ended(has_failed=process.returncode != 0, output=output, errors=errors)


def _outputs(
    process: "subprocess.Popen[bytes]", seconds: float, stop: Event
) -> tuple[bytes | None, bytes | None]:
    """What it has written by the time that it ends, `seconds` pass or `stop` is set."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return process.communicate(timeout=_POLL_SECONDS)
        except subprocess.TimeoutExpired as waiting:
            if stop.is_set() or time.monotonic() > deadline:
                return waiting.stdout, waiting.stderr

"""Starts outside programs, which may crash for reasons of their own."""

import tempfile
import warnings
from contextlib import ExitStack, contextmanager

ATTEMPTS = 3
START_SECONDS = 30


@contextmanager
def started(start, failures):
    """Enter `start(log)`, again if that raises one of `failures`. The body is never repeated.

    `log` is a file for what the programs print, which is shown with each failure.
    """
    with ExitStack() as stack:
        for attempt in range(1, ATTEMPTS + 1):
            log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
            try:
                running = stack.enter_context(start(log))
                break
            except failures as error:
                log.seek(0)
                report = f"start {attempt} of {ATTEMPTS} failed: {error!r}\n{log.read()}"
                if attempt == ATTEMPTS:
                    raise RuntimeError(report) from error
                warnings.warn(report, stacklevel=1)
        yield running

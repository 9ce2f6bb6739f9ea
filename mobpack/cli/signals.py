"""How a long command is asked to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def interrupt_on_signals() -> None:
    """Make SIGTERM and a closed terminal stop the command as cleanly as Ctrl-C does."""
    # A job that a script starts with `&` inherits an ignored SIGINT, which would swallow them.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt(*_: object) -> None:
    signal.raise_signal(signal.SIGINT)


@contextmanager
def ctrl_c_calls(callback: Callable[[], object]) -> Iterator[None]:
    """Give Ctrl-C another meaning. SIGTERM and a closed terminal still stop the command."""
    stop = signal.getsignal(signal.SIGINT)
    others = [number for number in signal.Signals if _is_forwarded(number)]
    for number in others:
        signal.signal(number, stop)
    signal.signal(signal.SIGINT, lambda *_: callback())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, stop)
        for number in others:
            signal.signal(number, _interrupt)


def _is_forwarded(number: signal.Signals) -> bool:
    return signal.getsignal(number) is _interrupt

"""How a long command is asked to stop."""

import signal


def interrupt_on_signals() -> None:
    """Make SIGTERM and a closed terminal stop the command as cleanly as Ctrl-C does."""
    # A job that a script starts with `&` inherits an ignored SIGINT, which would swallow them.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt(*_: object) -> None:
    signal.raise_signal(signal.SIGINT)

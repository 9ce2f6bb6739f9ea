"""How a long command is asked to stop."""

import signal


def interrupt_on_signals() -> None:
    """Make SIGTERM stop the command as cleanly as Ctrl-C does."""
    # A job that a script starts with `&` inherits an ignored SIGINT, which would swallow both.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))

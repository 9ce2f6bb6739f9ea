"""The optional dependency of member hosts."""

from mobpack_runtime.errors import InputError


def require_nats() -> None:
    """Raises InputError."""
    from importlib.util import find_spec

    if find_spec("nats") is None:
        raise InputError("member hosts need nats-py; install mobpack with its extra [nats]")

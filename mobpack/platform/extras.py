"""The optional dependencies, and one way of asking for them."""

from importlib.util import find_spec

from mobpack_runtime.errors import InputError


def missing_extra(extra: str, who: str) -> InputError:
    return InputError(
        f'{who} need the `{extra}` extra. In mobpack\'s clone, run: pip install ".[{extra}]"',
        code="missing_extra",
    )


def require_extra(extra: str, who: str, *modules: str) -> None:
    """Raises InputError."""
    if not all(map(find_spec, modules)):
        raise missing_extra(extra, who)


def require_nats() -> None:
    require_extra("nats", "member hosts", "nats")

"""Small steps across the border between Python and JavaScript."""

import asyncio
from contextvars import ContextVar
from typing import Any

from pyodide.ffi import create_once_callable, to_js

Js = Any  # a JavaScript value


class Enclosures:
    """What travels beside a call's JSON and beside its answer's, such as a Blob."""

    def __init__(self, sent: Js) -> None:
        self.sent = sent
        self.returned: Js = None


enclosures: ContextVar[Enclosures] = ContextVar("enclosures")  # of the present call


def options(**fields: object) -> Js:
    return to_js(fields)


def event(target: Js, *handlers: str) -> "asyncio.Future[str]":
    """The type of the event that reaches one of `handlers`, of which only one may ever fire."""
    future: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def settle(fired: Js) -> None:
        if not future.done():
            future.set_result(fired.type)

    callback = create_once_callable(settle)
    for handler in handlers:
        setattr(target, handler, callback)
    return future

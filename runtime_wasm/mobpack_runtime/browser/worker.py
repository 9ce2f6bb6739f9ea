"""The Python end of the worker: takes the page's messages, and posts the answers."""

import asyncio
import gc
from collections.abc import Callable

import mobpack_host as host  # type: ignore[import-not-found]

from mobpack_runtime.browser import put_off
from mobpack_runtime.browser.ffi import Enclosures, Js, enclosures
from mobpack_runtime.browser.loop import WorkerLoop
from mobpack_runtime.browser.page_calls import PageCalls
from mobpack_runtime.browser.site import BootingConnection


def start() -> tuple[Callable[[str, int, str, Js], None], Callable[[], None]]:
    """The functions that `js/python.js` calls: one for each message, and the loop's."""
    loop = WorkerLoop(host.wakeIn)
    page = PageCalls(host.post)
    connection = BootingConnection(page)
    calls: dict[int, asyncio.Task[None]] = {}

    async def answer(number: int, frame: str, sent: Js) -> None:
        enclosed = Enclosures(sent)
        enclosures.set(enclosed)
        text = (await connection.handle(frame)).decode()
        host.post("answer", number, text, enclosed.returned)

    def receive(kind: str, number: int, text: str, sent: Js = None) -> None:
        if kind == "call":
            calls[number] = loop.create_task(answer(number, text, sent))
            calls[number].add_done_callback(lambda _: calls.pop(number))
        elif kind != "abort":
            page.receive(kind, number, text)
        elif number in calls:
            calls[number].cancel()

    # For a quick start, `bundles` put modules off and turned the garbage collector off.
    put_off.end()
    gc.freeze()
    gc.enable()
    return receive, loop.agenda.run_slice

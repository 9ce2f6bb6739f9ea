"""A run on a terminal: finished replies scroll by, and those being written stream below them."""

import asyncio
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from mobpack.cli.events import describe_call, member_name
from mobpack.cli.output import printable
from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.state.public_events import EventBlock

_MEMBERS_SHOWN = 6
_ARGUMENT_CHARS = 200
_LINE_BYTES = 65_536  # more than a terminal takes in one line


async def _read_line() -> bytes:
    """On a daemon thread, so that Ctrl-C need not wait for an answer."""
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(0, _LINE_BYTES)), daemon=True).start()
    return await asyncio.wrap_future(line)


def _decision_in(line: bytes) -> Decision:
    """Anything but a plain yes is a denial, and anything but a plain no is its reason."""
    answer = line.decode(errors="replace").strip()
    if answer.lower() in ("y", "yes"):
        return Decision(approve=True)
    return Decision(approve=False, reason="" if answer.lower() in ("n", "no") else answer)


class LiveView:
    def __init__(
        self, milestone: Callable[[PublicEvent], str], on_reply: Callable[[str], None]
    ) -> None:
        self._on_reply = on_reply
        self._milestone = milestone
        self._console = Console(stderr=True)
        self._writing: dict[str, str] = {}  # the end of each busy member's reply so far
        self._held: list[PublicEvent] | None = None  # while a question is on the screen
        self._spinner = Spinner("dots")
        self._live = Live(console=self._console, transient=True, get_renderable=self._draw)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    async def ask(self, approval: Approval) -> Decision:
        self._live.stop()
        self._held = []
        try:
            self._console.print(Text(printable(describe_call(approval)), "bold yellow"))
            self._console.print("Allow it? [y/N, or say why not] ", end="", markup=False)
            return _decision_in(await _read_line())
        finally:
            held, self._held = self._held, None
            self._live.start()
            for event in held:
                self.show(event)

    def show(self, event: PublicEvent) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        kind = event["kind"]
        match kind["type"]:
            case "turn_started" | "reply_restarted":
                self._writing[kind["identity"]] = ""
            case "text_delta":
                text = self._writing.get(kind["identity"], "") + kind["delta"]
                screenful = self._console.width * self._console.height
                self._writing[kind["identity"]] = text[-screenful:]
            case "message" if kind["message"]["role"] != "user":
                self._writing[kind["identity"]] = ""
                self._print_blocks(member_name(kind["identity"]), kind["message"]["blocks"])
            case "work_finished":
                self._writing.pop(kind["agent_identity"], None)
        if line := self._milestone(event):
            self._console.print(Text(printable(line), "red" if "failed" in kind["type"] else "dim"))

    def _print_blocks(self, name: str, blocks: Sequence[EventBlock]) -> None:
        for block in blocks:
            if block["type"] == "text" and block["text"].strip():
                self._console.print(Text(printable(name), "bold cyan"))
                self._console.print(Padding(Text(printable(block["text"].strip())), (0, 0, 1, 2)))
                self._on_reply(block["text"])
            elif block["type"] == "tool_call":
                call = f"{name} calls {block['name']} {block['arguments'][:_ARGUMENT_CHARS]}"
                self._console.print(Text(printable(call), "dim"))
            elif block["type"] == "tool_result" and block.get("is_error"):
                failure = f"{block['name']} failed: {block['content'][:_ARGUMENT_CHARS]}"
                self._console.print(Text(printable(failure), "yellow"))

    def _draw(self) -> RenderableType:
        busy = list(self._writing.items())  # a copy, as drawing has its own thread
        shown, frame = busy[:_MEMBERS_SHOWN], self._spinner.render(self._console.get_time())
        room = max((self._console.height - 3) // max(len(shown), 1) - 1, 1)
        parts: list[RenderableType] = []
        for identity, text in shown:
            parts.append(Text(f"{frame} {printable(member_name(identity))}", "bold cyan"))
            lines = Text(printable(text.strip())).wrap(self._console, self._console.width - 2)
            parts += [Padding(line, (0, 0, 0, 2)) for line in list(lines)[-room:] if text]
        if len(busy) > len(shown):
            parts.append(Text(f"and {len(busy) - len(shown)} more members", "dim"))
        return Group(*parts)

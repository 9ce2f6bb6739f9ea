"""A run on a terminal: finished replies scroll by, and those being written stream below them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from mobpack.cli.asking import ReadLine, ask_approval, ask_question
from mobpack.cli.denials import without_denials
from mobpack.cli.events import member_name, share_done, step_name
from mobpack.cli.output import printable
from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.engine.questions import Question
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.state.public_events import EventBlock

_MEMBERS_SHOWN = 6
_ARGUMENT_CHARS = 200


class LiveView:
    def __init__(
        self,
        milestone: Callable[[PublicEvent], str],
        on_reply: Callable[[str], None],
        *,
        only_lead: bool = False,
    ) -> None:
        """With `only_lead`, the peers in a conversation show as busy, without their words."""
        self._only_lead = only_lead
        self._speaker: str | None = None
        self._on_reply = on_reply
        self._milestone = milestone
        self._console = Console(stderr=True)
        self._writing: dict[str, str] = {}  # the end of each busy member's reply so far
        self._maps: dict[str, str] = {}  # how far each has come, by its step's name
        self._is_open = False
        self._held: list[PublicEvent] | None = None  # while a question is on the screen
        self._spinner = Spinner("dots")
        self._live = Live(console=self._console, transient=True, get_renderable=self._draw)

    def __enter__(self) -> Self:
        self._is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        self._live.stop()

    async def ask_approval(self, approval: Approval, read_line: ReadLine) -> Decision:
        with self._paused():
            return await ask_approval(approval, read_line)

    async def ask_question(self, question: Question, read_line: ReadLine) -> object:
        with self._paused():
            return await ask_question(question, read_line)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._live.stop()
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
            if self._is_open:
                self._live.start()
            for event in held:
                self.show(event)

    def show(self, event: PublicEvent) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        if self._is_open:
            self._live.start()  # only now, as a download may have had the screen until the run
        kind = event["kind"]
        match kind["type"]:
            case _ if kind.get("serves_map"):
                pass  # the map's one line stands for its members
            case "flow_started" if self._only_lead:
                self._speaker = kind["lead"]
            case "text_delta" | "message" if self._speaker not in (None, kind["identity"]):
                pass
            case "items_begun" if kind["is_map"]:
                self._maps[step_name(kind)] = share_done(0, kind["count"])
            case "item_completed" if kind["count"] > 1 or step_name(kind) in self._maps:
                self._maps[step_name(kind)] = share_done(kind["done"], kind["count"])
            case "step_completed" | "step_failed" | "step_canceled":
                if share := self._maps.pop(step_name(kind), None):
                    self._console.print(Text(printable(f"step {step_name(kind)}: {share}"), "dim"))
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
                reason = without_denials(block["content"])[:_ARGUMENT_CHARS]
                failure = f"{block['name']} failed: {reason}"
                self._console.print(Text(printable(failure), "yellow"))

    def _draw(self) -> RenderableType:
        busy = list(self._writing.items())  # a copy, as drawing has its own thread
        maps = list(self._maps.items())[:_MEMBERS_SHOWN]
        shown = busy[:_MEMBERS_SHOWN]
        frame = self._spinner.render(self._console.get_time())
        room = max((self._console.height - 3 - len(maps)) // max(len(shown), 1) - 1, 1)
        parts: list[RenderableType] = [
            Text(f"{frame} step {printable(name)}: {share}", "bold cyan") for name, share in maps
        ]
        for identity, text in shown:
            parts.append(Text(f"{frame} {printable(member_name(identity))}", "bold cyan"))
            lines = Text(printable(text.strip())).wrap(self._console, self._console.width - 2)
            parts += [Padding(line, (0, 0, 0, 2)) for line in list(lines)[-room:] if text]
        if len(busy) > len(shown):
            parts.append(Text(f"and {len(busy) - len(shown)} more members", "dim"))
        return Group(*parts)
